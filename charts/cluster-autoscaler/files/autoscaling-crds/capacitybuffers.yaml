apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitybuffers.autoscaling.x-k8s.io
  annotations:
    # Deleting the definition would delete every object of the kind.
    helm.sh/resource-policy: keep
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names: {kind: CapacityBuffer, plural: capacitybuffers, shortNames: [cb]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Replicas, type: integer, jsonPath: .status.replicas}
        - {name: Ready, type: integer, jsonPath: .status.readyReplicas}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              x-kubernetes-validations:
                - {rule: '!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)', message: podTemplateRef needs replicas or limits}
                - {rule: '!has(self.podTemplateRef) || !has(self.scalableRef)', message: podTemplateRef excludes scalableRef}
              properties:
                provisioningStrategy: {type: string, default: buffer.x-k8s.io/active-capacity}
                podTemplateRef: &reference {type: object, required: [name], properties: {name: {type: string, minLength: 1}}}
                scalableRef:
                  type: object
                  required: [kind, name]
                  properties: {apiGroup: {type: string}, kind: {type: string, minLength: 1}, name: {type: string, minLength: 1}}
                replicas: &count {type: integer, format: int32, minimum: 0}
                percentage: *count
                limits:
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true, pattern: '^[0-9]+(\.[0-9]+)?([KMGTPE]i|[numkMGTPE])?$'}
            status:
              type: object
              properties:
                provisioningStrategy: {type: string}
                podTemplateRef: *reference
                podTemplateGeneration: {type: integer, format: int64}
                replicas: *count
                readyReplicas: *count
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
    - {name: v1alpha1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
