---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodegroups.zonewise.dev
spec:
  group: zonewise.dev
  names:
    categories:
    - zonewise
    kind: NodeGroup
    listKind: NodeGroupList
    plural: nodegroups
    shortNames:
    - ng
    singular: nodegroup
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scaleUp.method
      name: Method
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .spec.maxNodes
      name: Max
      type: integer
    - jsonPath: .status.waitingPods
      name: Waiting
      type: integer
    - jsonPath: .status.unavailableZones
      name: Unavailable
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.zones
      name: Zones
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeGroup describes a group of nodes that an autoscaler can grow, so that zonewise knows of it even while it has no
          nodes.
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
            description: NodeGroupSpec says what a new node of the group would look
              like, and how to get one.
            properties:
              allocatable:
                additionalProperties:
                  allOf:
                  - pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                  - pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]{1,2})?$
                  anyOf:
                  - type: integer
                  - type: string
                  description: |-
                    Quantity is an amount that is not negative, such as 8, 500m or 32Gi. Its
                    exponent is bounded, because parsing 1e999999999 would stall every reader.
                  maxLength: 32
                  x-kubernetes-int-or-string: true
                  x-kubernetes-validations:
                  - message: must not be negative
                    rule: type(self) == string || self >= 0
                description: |-
                  Allocatable is the size of a node. A pod is taken to fit any resource that is not listed. The exception is an
                  extended resource, such as a GPU: if other resources are listed, the node has none of it. An
                  attachable-volumes-* entry states how many volumes a node can attach.
                maxProperties: 32
                type: object
              disabledZones:
                description: DisabledZones are Unavailable at once, and are never
                  asked for a node.
                items:
                  maxLength: 63
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: set
              keepZones:
                description: KeepZones are zones in which the autoscaler may not remove
                  the group's last node.
                items:
                  maxLength: 63
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: set
              labels:
                additionalProperties:
                  description: LabelValue is the value of a node's label.
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: Labels are on every node of the group, and are how its
                  nodes are recognised.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: 'the zone and the hostname differ between nodes: remove
                    that label, and list zones in spec.zones'
                  rule: '!(''topology.kubernetes.io/zone'' in self) && !(''kubernetes.io/hostname''
                    in self)'
              limitedBy:
                description: |-
                  LimitedBy names the autoscaler's own limit that MaxNodes stands for, if it does. No node can come while the group
                  is that large, so pods do not wait for one.
                maxLength: 512
                type: string
              maxNodes:
                description: |-
                  MaxNodes is the size at which zonewise stops asking the group for nodes. It does not limit the autoscaler
                  itself.
                format: int32
                minimum: 0
                type: integer
              requirements:
                description: |-
                  Requirements bound the labels whose values the autoscaler chooses for each node, as a Karpenter NodePool's do. A
                  pod may select any value that they allow.
                items:
                  description: |-
                    A node selector requirement is a selector that contains values, a key, and an operator
                    that relates the key and values.
                  properties:
                    key:
                      description: The label key that the selector applies to.
                      type: string
                    operator:
                      description: |-
                        Represents a key's relationship to a set of values.
                        Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                      type: string
                    values:
                      description: |-
                        An array of string values. If the operator is In or NotIn,
                        the values array must be non-empty. If the operator is Exists or DoesNotExist,
                        the values array must be empty. If the operator is Gt or Lt, the values
                        array must have a single element, which will be interpreted as an integer.
                        This array is replaced during a strategic merge patch.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                  required:
                  - key
                  - operator
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              scaleUp:
                default: {}
                description: ScaleUp says how the group is asked for a node.
                properties:
                  autoScalingGroup:
                    description: AutoScalingGroup is the name of the group that AWSLaunch
                      launches into.
                    maxLength: 255
                    minLength: 1
                    type: string
                  maxNodesPerHour:
                    default: 20
                    description: MaxNodesPerHour caps the nodes that zonewise orders
                      from the group in any hour.
                    format: int32
                    maximum: 1000
                    minimum: 0
                    type: integer
                  method:
                    default: Pinned
                    description: Method is a way of getting a node.
                    enum:
                    - Pinned
                    - Walk
                    - AWSLaunch
                    - Karpenter
                    - None
                    type: string
                  namespaceSelector:
                    description: NamespaceSelector picks the namespaces whose pods
                      may order nodes, and count the group's empty zones in their
                      spread. Unset means all.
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
                              description: A label selector operator is the set of
                                operators that can be used in a selector requirement.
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
                  reservationsFirst:
                    description: |-
                      ReservationsFirst says that the cloud fills its capacity reservations before it balances the zones, as Auto
                      Scaling does under reservations-then-balanced. A walk then goes on after a node that lands out of balance.
                    type: boolean
                  timeout:
                    default: 15m
                    description: Timeout is how long pods wait for a zone, whatever
                      the obstacle, before it turns Unavailable for them.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 24h, with its unit, such
                        as 15m
                      rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$')
                        && duration(self) >= duration('1s') && duration(self) <= duration('24h')
                type: object
                x-kubernetes-validations:
                - fieldPath: .autoScalingGroup
                  message: the method AWSLaunch needs the name of the Auto Scaling
                    group
                  rule: '!has(self.method) || self.method != ''AWSLaunch'' || has(self.autoScalingGroup)'
              startupTaints:
                description: StartupTaints are keys of taints that a node loses once
                  it has booted, beside the well-known ones.
                items:
                  maxLength: 317
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: set
              taints:
                description: Taints are on every node of the group.
                items:
                  description: Taint is a node's taint.
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      maxLength: 317
                      minLength: 1
                      type: string
                    value:
                      description: LabelValue is the value of a node's label.
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              zones:
                description: Zones are the values of topology.kubernetes.io/zone in
                  which the group can have nodes.
                items:
                  maxLength: 63
                  type: string
                maxItems: 32
                type: array
                x-kubernetes-list-type: set
                x-kubernetes-validations:
                - message: list at least one zone, such as [us-east-1a]
                  rule: size(self) > 0
                - message: each entry must be one zone as the nodes' label spells
                    it, such as us-east-1a
                  rule: self.all(z, z.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$'))
            required:
            - zones
            type: object
            x-kubernetes-validations:
            - fieldPath: .keepZones
              message: 'names a zone that is not in spec.zones: add it there, or remove
                it here'
              rule: '!has(self.keepZones) || self.keepZones.all(z, z in self.zones)'
            - fieldPath: .disabledZones
              message: 'names a zone that is not in spec.zones: add it there, or remove
                it here'
              rule: '!has(self.disabledZones) || self.disabledZones.all(z, z in self.zones)'
          status:
            description: |-
              NodeGroupStatus is what zonewise knows about a group. The controller also restores its state from it after a
              restart.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              drift:
                description: Drift describes how the group's nodes differ from its
                  spec.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              nodes:
                description: Nodes is the number of nodes that are members of the
                  group.
                format: int32
                type: integer
              observedGeneration:
                format: int64
                type: integer
              rebalanced:
                description: |-
                  Rebalanced is set for the method AWSLaunch if, at the last request, AZRebalance could terminate the group's instances.
                  Scale-down marks then keep the zones within one node of each other.
                type: boolean
              refusals:
                description: |-
                  Refusals count the nodes that were delivered and did not help the pods that they were ordered for. An entry
                  lasts an hour, or until a NodeGroup with its zone is edited.
                items:
                  description: |-
                    Refusal counts the nodes that were delivered for a need and did not help, for example because they never became
                    Ready.
                  properties:
                    at:
                      description: At is when the latest of them was counted, and
                        Last says why that one did not help.
                      format: date-time
                      type: string
                    last:
                      type: string
                    need:
                      description: Need is a digest of a pod's namespace and of what
                        it requires of a node. It stays the same if the pod is recreated.
                      type: string
                    nodes:
                      format: int32
                      type: integer
                    pod:
                      description: |-
                        Pod appears in place of Need in a status that an earlier release wrote. The controller replaces it with that
                        pod's need.
                      type: string
                    zone:
                      description: Zone is where the nodes were ordered. Without it,
                        they count in every zone.
                      type: string
                  required:
                  - nodes
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              requests:
                description: Requests are the outstanding requests for nodes, and
                  the finished ones of the last hour.
                items:
                  description: |-
                    Request is an order for one node. It is recorded here before it is made, so that the controller cannot repeat it
                    after a crash.
                  properties:
                    alternatives:
                      description: |-
                        Alternatives are the other NodeGroups whose nodes the placeholder pod accepts. While the request is outstanding,
                        it counts against their caps too.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    id:
                      description: |-
                        ID is the value of the placeholder pod's zonewise.dev/placeholder label, or the idempotency token of the call to
                        the cloud.
                      type: string
                    instance:
                      description: Instance is the cloud's ID of the instance that
                        it launched.
                      type: string
                    namespace:
                      description: Namespace is the one whose caps the request counts
                        against.
                      type: string
                    needs:
                      description: |-
                        Needs identify the kinds of pod that the node was ordered for. Each is removed once it is known whether the node
                        helped.
                      items:
                        description: Need is a digest of a pod's namespace and of
                          what it requires of a node. It stays the same if the pod
                          is recreated.
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    node:
                      description: Node is the name of the node that was delivered.
                      type: string
                    nodeGroup:
                      description: |-
                        NodeGroup is set if one of the alternatives delivered the node. The request then counts against that group's
                        caps only.
                      type: string
                    nodeUID:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                    orderedAt:
                      description: OrderedAt is when the request was made, launched
                        or abandoned, or when its node came if that took over 15 minutes.
                      format: date-time
                      type: string
                    state:
                      description: RequestState is how far a request has come.
                      type: string
                    walks:
                      description: |-
                        Walks is set if the group's method is AWSLaunch, but a direct launch was not safe. The request is then made by
                        the method Walk.
                      type: boolean
                    zone:
                      type: string
                  required:
                  - id
                  - namespace
                  - orderedAt
                  - state
                  - zone
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              unavailableZones:
                description: UnavailableZones names the Unavailable zones, with commas
                  between them.
                type: string
              waitingPods:
                description: WaitingPods counts the pods that wait for a node of the
                  group.
                format: int32
                type: integer
              zones:
                items:
                  description: ZoneStatus is the status of a group in one of its zones.
                  properties:
                    failures:
                      description: Failures are why the zone is Unavailable, and for
                        which pods.
                      items:
                        description: |-
                          Failure makes a zone Unavailable for the pods that request at least its size and have all its choices. With no size,
                          choices or namespace, it applies to all pods.
                        properties:
                          at:
                            format: date-time
                            type: string
                          choices:
                            description: Choices are what that pod required of a node
                              beyond what the group's spec states, such as an instance
                              type.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                          message:
                            type: string
                          namespace:
                            description: Namespace limits the failure to the pods
                              of one namespace.
                            type: string
                          reason:
                            description: FailureReason says how a zone failed to deliver.
                            type: string
                          size:
                            additionalProperties:
                              anyOf:
                              - type: integer
                              - type: string
                              pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                              x-kubernetes-int-or-string: true
                            description: Size is what the pod that got no node requested,
                              including the costs of its volumes.
                            type: object
                        required:
                        - at
                        - reason
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      type: string
                    nodes:
                      description: Nodes is the number of the group's nodes in the
                        zone.
                      format: int32
                      type: integer
                    state:
                      description: ZoneState says whether a group can be expected
                        to deliver a node in a zone.
                      type: string
                    usableNodes:
                      description: UsableNodes is how many of them can take pods.
                      format: int32
                      type: integer
                    waitingPods:
                      format: int32
                      type: integer
                    waitingSince:
                      description: |-
                        WaitingSince is when the longest current wait for a node in this zone began. The group's timeout is measured
                        from it.
                      format: date-time
                      type: string
                    walk:
                      description: Walk is the progress of the method Walk towards
                        this zone, while that is under way.
                      properties:
                        from:
                          additionalProperties:
                            format: int32
                            type: integer
                          description: From is the number of the group's nodes in
                            each zone when the walk started.
                          type: object
                        startedAt:
                          format: date-time
                          type: string
                        steps:
                          description: Steps is the number of nodes that have been
                            added in other zones since then.
                          format: int32
                          type: integer
                      required:
                      - startedAt
                      - steps
                      type: object
                  required:
                  - name
                  - nodes
                  - state
                  - usableNodes
                  - waitingPods
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
