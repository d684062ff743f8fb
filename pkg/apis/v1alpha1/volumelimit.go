package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// VolumeLimit caps the volumes of one driver on a node, beside the count in its CSINode.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=vl,categories=zonewise
// +kubebuilder:printcolumn:name="Driver",type=string,JSONPath=`.spec.driver`
// +kubebuilder:printcolumn:name="Max-Volumes",type=integer,JSONPath=`.spec.maxVolumes`
// +kubebuilder:printcolumn:name="Max-Bytes",type=string,JSONPath=`.spec.maxBytes`
// +kubebuilder:printcolumn:name="Parameters",type=string,priority=1,JSONPath=`.spec.parameters`
// +kubebuilder:printcolumn:name="Nodes",type=string,priority=1,JSONPath=`.spec.nodeSelector`
// +kubebuilder:printcolumn:name="Age",type=date,priority=1,JSONPath=`.metadata.creationTimestamp`
type VolumeLimit struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec VolumeLimitSpec `json:"spec"`
}

// VolumeLimitList is a list of VolumeLimits.
//
// +kubebuilder:object:root=true
type VolumeLimitList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []VolumeLimit `json:"items"`
}

// VolumeLimitSpec says which volumes are limited on which nodes, and to what.
//
// +kubebuilder:validation:XValidation:rule="has(self.maxVolumes) || has(self.maxBytes) || has(self.reservedVolumes)",message="limits nothing: set maxVolumes, maxBytes or reservedVolumes"
// +kubebuilder:validation:XValidation:rule="!has(self.reservedBytes) || has(self.maxBytes)",message="is taken off maxBytes: set that too",fieldPath=".reservedBytes"
type VolumeLimitSpec struct {
	// Driver is the name of the CSI driver.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')",message="must be a CSI driver's name, such as ebs.csi.aws.com, also for in-tree volumes"
	Driver string `json:"driver"`

	// NodeSelector picks the nodes. Unset means every node.
	// +optional
	NodeSelector *Selector `json:"nodeSelector,omitempty"`

	// Parameters picks volumes whose StorageClass has, for each key, one of the values.
	// A key in the volume's VolumeAttributesClass overrides the StorageClass's.
	// Case is ignored, and "" matches a class without the key. Unset means all the driver's volumes.
	// +optional
	// +kubebuilder:validation:MaxProperties=16
	Parameters map[string]ParameterValues `json:"parameters,omitempty"`

	// MaxVolumes is the number of attachment slots. A volume takes one, unless its StorageClass says otherwise. Zero
	// means that these volumes cannot attach to these nodes.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MaxVolumes *int32 `json:"maxVolumes,omitempty"`

	// MaxBytes caps the volumes' total size. A volume's size is the larger of its PV's capacity and its claim's request.
	// +optional
	MaxBytes *Quantity `json:"maxBytes,omitempty"`

	// ReservedVolumes is subtracted from MaxVolumes, and also from the count in the node's CSINode.
	// +optional
	// +kubebuilder:validation:Minimum=0
	ReservedVolumes int32 `json:"reservedVolumes,omitempty"`

	// ReservedBytes is subtracted from MaxBytes, for example to allow for the boot disk.
	// +optional
	ReservedBytes *Quantity `json:"reservedBytes,omitempty"`
}

// ParameterValues are the values of one StorageClass parameter.
//
// +kubebuilder:validation:MinItems=1
// +kubebuilder:validation:MaxItems=64
// +kubebuilder:validation:items:MaxLength=256
type ParameterValues []string
