apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacityquotas.autoscaling.x-k8s.io
  annotations:
    # Deleting the definition would delete every object of the kind.
    helm.sh/resource-policy: keep
spec:
  group: autoscaling.x-k8s.io
  scope: Cluster
  names: {kind: CapacityQuota, plural: capacityquotas, shortNames: [cq]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Reconciled, type: string, jsonPath: '.status.conditions[?(@.type=="Reconciled")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [limits]
              properties:
                selector:
                  type: object
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                    matchExpressions:
                      type: array
                      items:
                        type: object
                        required: [key, operator]
                        properties: {key: {type: string}, operator: {type: string}, values: {type: array, items: {type: string}}}
                limits:
                  type: object
                  required: [resources]
                  properties:
                    resources:
                      type: object
                      maxProperties: 20
                      additionalProperties: {x-kubernetes-int-or-string: true, minimum: 0, pattern: '^[0-9]+([KMGTPE]i|[kMGTPE])?$'}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                used:
                  type: object
                  properties:
                    resources: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}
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
