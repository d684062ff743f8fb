// Package v1alpha1 is zonewise's public API: the NodeGroup and VolumeLimit resources, the keys of labels and
// annotations, and the plugins' arguments.
//
// +kubebuilder:object:generate=true
// +groupName=zonewise.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The API's group, version and resources.
var (
	GroupVersion = schema.GroupVersion{Group: "zonewise.dev", Version: "v1alpha1"}
	NodeGroups   = GroupVersion.WithResource("nodegroups")
	VolumeLimits = GroupVersion.WithResource("volumelimits")
)

// NodeGroupKind is the kind of a NodeGroup.
const NodeGroupKind = "NodeGroup"

// AddToScheme registers NodeGroup and VolumeLimit.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &NodeGroup{}, &NodeGroupList{}, &VolumeLimit{}, &VolumeLimitList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
