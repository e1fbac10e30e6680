---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodegroupinstances.tideline.internal
spec:
  group: tideline.internal
  names:
    kind: NodeGroupInstance
    listKind: NodeGroupInstanceList
    plural: nodegroupinstances
    singular: nodegroupinstance
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.group
      name: Group
      type: string
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.zone
      name: Zone
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.providerID
      name: ProviderID
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeGroupInstance shows one machine, from before its node registers. The autoscaler creates it.
          Deleting it does not delete the machine.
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
            description: NodeGroupInstanceSpec is what a user asks for one machine.
            properties:
              remove:
                description: |-
                  Drain the node and delete the machine of status.vmID, however busy it is. Every safety check
                  of scale-down still holds.
                type: boolean
            type: object
          status:
            description: NodeGroupInstanceStatus is the machine as the last decision
              found it.
            properties:
              conditions:
                description: Ready, and Removing, which says what blocks a requested
                  removal while it is false.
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
              group:
                description: The name of its NodeGroup.
                type: string
              nodeName:
                description: The name of its node, once that has registered.
                type: string
              observedGeneration:
                description: The generation that the last decision used.
                format: int64
                type: integer
              phase:
                description: Phase is where a machine is in its life.
                enum:
                - Creating
                - Starting
                - Ready
                - NotReady
                - Draining
                - Deleting
                - Failed
                type: string
              providerID:
                description: The provider ID of its node.
                type: string
              vmID:
                description: Azure's unique ID, which tells it from a later machine
                  of the same name.
                type: string
              zone:
                description: Its availability zone, if it is in one.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
