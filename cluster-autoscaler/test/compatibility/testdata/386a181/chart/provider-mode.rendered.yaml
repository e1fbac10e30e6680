ConfigMap/tideline-scaler-provider:
  apiVersion: v1
  data:
    provider.yaml: |
      address: 127.0.0.1:8086
  kind: ConfigMap
  metadata:
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: scaler
    name: tideline-scaler-provider
    namespace: scaling
Deployment/tideline-scaler:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: scaler
    name: tideline-scaler
    namespace: scaling
  spec:
    replicas: 1
    revisionHistoryLimit: 10
    selector:
      matchLabels:
        own: deployment
    template:
      metadata:
        annotations:
          azure.workload.identity/skip-containers: scaler
        labels:
          app.kubernetes.io/instance: tideline
          app.kubernetes.io/name: scaler
      spec:
        containers:
        - command:
          - ./cluster-autoscaler
          - --cloud-provider=externalgrpc
          - --cloud-config=/etc/provider/provider.yaml
          - --namespace=scaling
          - --logtostderr=true
          - --stderrthreshold=info
          - --v=4
          env:
          - name: POD_NAMESPACE
            valueFrom:
              fieldRef:
                fieldPath: metadata.namespace
          - name: SERVICE_ACCOUNT
            valueFrom:
              fieldRef:
                fieldPath: spec.serviceAccountName
          - name: GOGC
            value: "50"
          image: registry.example/upstream:v1.35.0
          imagePullPolicy: IfNotPresent
          livenessProbe:
            httpGet:
              path: /health-check
              port: 8085
            timeoutSeconds: 5
          name: scaler
          ports:
          - containerPort: 8085
            protocol: TCP
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
          volumeMounts:
          - mountPath: /etc/provider
            name: provider-address
            readOnly: true
          - mountPath: /scratch
            name: scratch
        dnsPolicy: ClusterFirst
        initContainers:
        - command:
          - ./cluster-autoscaler
          - serve-provider
          - --listen=127.0.0.1:8086
          - --address=:8087
          - --node-group-auto-discovery=label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=aks
          - --v=4
          env:
          - name: POD_NAMESPACE
            valueFrom:
              fieldRef:
                fieldPath: metadata.namespace
          - name: SERVICE_ACCOUNT
            valueFrom:
              fieldRef:
                fieldPath: spec.serviceAccountName
          - name: ARM_RESOURCE_GROUP
            valueFrom:
              secretKeyRef:
                key: ResourceGroup
                name: own-secret
          - name: ARM_SUBSCRIPTION_ID
            valueFrom:
              secretKeyRef:
                key: SubscriptionID
                name: own-secret
          - name: ARM_USER_ASSIGNED_IDENTITY_ID
            valueFrom:
              secretKeyRef:
                key: UserAssignedIdentityID
                name: own-secret
                optional: true
          - name: ARM_VM_TYPE
            valueFrom:
              secretKeyRef:
                key: VMType
                name: own-secret
                optional: true
          - name: ARM_USE_MANAGED_IDENTITY_EXTENSION
            value: "true"
          - name: AZURE_ENABLE_FORCE_DELETE
            value: "false"
          - name: AZURE_ENABLE_VMSS_ETAG
            value: "false"
          image: registry.example/tideline:v1
          imagePullPolicy: IfNotPresent
          livenessProbe:
            httpGet:
              path: /health-check
              port: 8087
            timeoutSeconds: 5
          name: azure-provider
          ports:
          - containerPort: 8087
            protocol: TCP
          resources:
            requests:
              cpu: 50m
          restartPolicy: Always
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
          startupProbe:
            failureThreshold: 60
            httpGet:
              path: /health-check
              port: 8087
            periodSeconds: 2
        priorityClassName: system-cluster-critical
        securityContext:
          seccompProfile:
            type: RuntimeDefault
        serviceAccountName: tideline-scaler
        volumes:
        - emptyDir: {}
          name: scratch
        - configMap:
            name: tideline-scaler-provider
          name: provider-address
PodDisruptionBudget/tideline-scaler:
  apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata:
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: scaler
    name: tideline-scaler
    namespace: scaling
  spec:
    maxUnavailable: 1
    selector:
      matchLabels:
        own: budget
Role/tideline-scaler:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: scaler
    name: tideline-scaler
    namespace: scaling
  rules:
  - apiGroups:
    - ""
    resources:
    - configmaps
    verbs:
    - create
  - apiGroups:
    - ""
    resourceNames:
    - cluster-autoscaler-status
    resources:
    - configmaps
    verbs:
    - get
    - update
    - delete
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - cluster-autoscaler
    resources:
    - leases
    verbs:
    - get
    - update
RoleBinding/tideline-scaler:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: scaler
    name: tideline-scaler
    namespace: scaling
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: tideline-scaler
  subjects:
  - kind: ServiceAccount
    name: tideline-scaler
    namespace: scaling
Service/tideline-scaler:
  apiVersion: v1
  kind: Service
  metadata:
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: scaler
    name: tideline-scaler
    namespace: scaling
  spec:
    ports:
    - name: http
      port: 8085
      protocol: TCP
      targetPort: 8085
    - name: provider
      port: 8087
      protocol: TCP
      targetPort: 8087
    selector:
      own: service
    type: ClusterIP
ServiceAccount/tideline-scaler:
  apiVersion: v1
  automountServiceAccountToken: true
  kind: ServiceAccount
  metadata:
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: scaler
    name: tideline-scaler
    namespace: scaling
