apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequests.autoscaling.x-k8s.io
  annotations:
    # Deleting the definition would delete every object of the kind.
    helm.sh/resource-policy: keep
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names: {kind: ProvisioningRequest, plural: provisioningrequests, shortNames: [provreq, provreqs]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Provisioned, type: string, jsonPath: '.status.conditions[?(@.type=="Provisioned")].status'}
        - {name: Failed, type: string, jsonPath: '.status.conditions[?(@.type=="Failed")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [provisioningClassName, podSets]
              properties:
                provisioningClassName:
                  x-kubernetes-validations: [{rule: self == oldSelf, message: it cannot be changed}]
                  <<: &name {type: string, maxLength: 253, pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'}
                podSets:
                  type: array
                  minItems: 1
                  maxItems: 32
                  x-kubernetes-validations: [{rule: self == oldSelf, message: it cannot be changed}]
                  items:
                    type: object
                    required: [podTemplateRef, count]
                    properties:
                      podTemplateRef: {type: object, required: [name], properties: {name: *name}}
                      count: {type: integer, format: int32, minimum: 1}
                parameters:
                  type: object
                  maxProperties: 100
                  additionalProperties: {type: string, maxLength: 255}
                  x-kubernetes-validations: [{rule: self == oldSelf, message: it cannot be changed}]
            status:
              type: object
              properties:
                provisioningClassDetails: {type: object, maxProperties: 64, additionalProperties: {type: string, maxLength: 32768}}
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
    - {name: v1beta1, served: true, storage: false, subresources: {status: {}}, schema: *schema}
