---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: volumelimits.zonewise.dev
spec:
  group: zonewise.dev
  names:
    categories:
    - zonewise
    kind: VolumeLimit
    listKind: VolumeLimitList
    plural: volumelimits
    shortNames:
    - vl
    singular: volumelimit
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.driver
      name: Driver
      type: string
    - jsonPath: .spec.maxVolumes
      name: Max-Volumes
      type: integer
    - jsonPath: .spec.maxBytes
      name: Max-Bytes
      type: string
    - jsonPath: .spec.parameters
      name: Parameters
      priority: 1
      type: string
    - jsonPath: .spec.nodeSelector
      name: Nodes
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 1
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: VolumeLimit caps the volumes of one driver on a node, beside
          the count in its CSINode.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: VolumeLimitSpec says which volumes are limited on which nodes,
              and to what.
            properties:
              driver:
                description: Driver is the name of the CSI driver.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be a CSI driver's name, such as ebs.csi.aws.com, also
                    for in-tree volumes
                  rule: self.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$')
              maxBytes:
                allOf:
                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                - pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]{1,2})?$
                anyOf:
                - type: integer
                - type: string
                description: MaxBytes caps the volumes' total size. A volume's size
                  is the larger of its PV's capacity and its claim's request.
                maxLength: 32
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must not be negative
                  rule: type(self) == string || self >= 0
              maxVolumes:
                description: |-
                  MaxVolumes is the number of attachment slots. A volume takes one, unless its StorageClass says otherwise. Zero
                  means that these volumes cannot attach to these nodes.
                format: int32
                minimum: 0
                type: integer
              nodeSelector:
                description: NodeSelector picks the nodes. Unset means every node.
                properties:
                  matchExpressions:
                    items:
                      description: Requirement is one condition of a Selector.
                      properties:
                        key:
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        operator:
                          description: A label selector operator is the set of operators
                            that can be used in a selector requirement.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            description: LabelValue is the value of a node's label.
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                          maxItems: 256
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .values
                        message: In and NotIn need values; Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      description: LabelValue is the value of a node's label.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    maxProperties: 32
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              parameters:
                additionalProperties:
                  description: ParameterValues are the values of one StorageClass
                    parameter.
                  items:
                    maxLength: 256
                    type: string
                  maxItems: 64
                  minItems: 1
                  type: array
                description: |-
                  Parameters picks volumes whose StorageClass has, for each key, one of the values.
                  A key in the volume's VolumeAttributesClass overrides the StorageClass's.
                  Case is ignored, and "" matches a class without the key. Unset means all the driver's volumes.
                maxProperties: 16
                type: object
              reservedBytes:
                allOf:
                - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                - pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]{1,2})?$
                anyOf:
                - type: integer
                - type: string
                description: ReservedBytes is subtracted from MaxBytes, for example
                  to allow for the boot disk.
                maxLength: 32
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must not be negative
                  rule: type(self) == string || self >= 0
              reservedVolumes:
                description: ReservedVolumes is subtracted from MaxVolumes, and also
                  from the count in the node's CSINode.
                format: int32
                minimum: 0
                type: integer
            required:
            - driver
            type: object
            x-kubernetes-validations:
            - message: 'limits nothing: set maxVolumes, maxBytes or reservedVolumes'
              rule: has(self.maxVolumes) || has(self.maxBytes) || has(self.reservedVolumes)
            - fieldPath: .reservedBytes
              message: 'is taken off maxBytes: set that too'
              rule: '!has(self.reservedBytes) || has(self.maxBytes)'
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
