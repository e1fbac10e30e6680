ClusterRole/scaler:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata:
    annotations:
      of: roles
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: azure-cluster-autoscaler
      of: all
    name: scaler
  rules:
  - apiGroups:
    - ""
    resources:
    - nodes
    - pods
    - namespaces
    - services
    - replicationcontrollers
    - persistentvolumes
    - persistentvolumeclaims
    - configmaps
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - apps
    resources:
    - daemonsets
    - replicasets
    - statefulsets
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - batch
    resources:
    - jobs
    - cronjobs
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - policy
    resources:
    - poddisruptionbudgets
    verbs:
    - list
    - watch
  - apiGroups:
    - storage.k8s.io
    resources:
    - storageclasses
    - csinodes
    - csidrivers
    - csistoragecapacities
    - volumeattachments
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - update
  - apiGroups:
    - ""
    resources:
    - pods/eviction
    verbs:
    - create
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - create
    - patch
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
  - apiGroups:
    - ""
    resources:
    - pods/status
    verbs:
    - update
  - apiGroups:
    - ""
    resources:
    - podtemplates
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - resource.k8s.io
    resources:
    - resourceclaims
    - resourceslices
    - deviceclasses
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - autoscaling.x-k8s.io
    resources:
    - provisioningrequests
    - provisioningrequests/status
    verbs:
    - get
    - list
    - watch
    - update
    - patch
  - apiGroups:
    - tideline.internal
    resources:
    - nodegroups
    - nodegroupinstances
    verbs:
    - list
    - watch
    - create
    - delete
  - apiGroups:
    - tideline.internal
    resources:
    - nodegroups/status
    - nodegroupinstances/status
    verbs:
    - update
  - apiGroups:
    - example.com
    resources:
    - things
    verbs:
    - get
ClusterRoleBinding/scaler:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata:
    annotations:
      of: roles
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: azure-cluster-autoscaler
      of: all
    name: scaler
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: ClusterRole
    name: scaler
  subjects:
  - kind: ServiceAccount
    name: account
    namespace: scaling
ConfigMap/cluster-autoscaler-priority-expander:
  apiVersion: v1
  data:
    priorities: |
      10:
        - web
  kind: ConfigMap
  metadata:
    annotations:
      of: priorities
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: azure-cluster-autoscaler
      of: all
    name: cluster-autoscaler-priority-expander
    namespace: scaling
ConfigMap/scaler-dashboard:
  apiVersion: v1
  kind: ConfigMap
  metadata:
    annotations:
      of: dashboard
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: azure-cluster-autoscaler
      dashboard: label
      grafana_dashboard: "1"
      of: all
    name: scaler-dashboard
    namespace: dashboards
ConfigMap/tideline-extra:
  apiVersion: v1
  kind: ConfigMap
  metadata:
    name: tideline-extra
CustomResourceDefinition/nodegroupinstances.tideline.internal:
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    annotations:
      controller-gen.kubebuilder.io/version: v0.23.0
    name: nodegroupinstances.tideline.internal
CustomResourceDefinition/nodegroups.tideline.internal:
  apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    annotations:
      controller-gen.kubebuilder.io/version: v0.23.0
    name: nodegroups.tideline.internal
Deployment/scaler:
  apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      of: deployment
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: azure-cluster-autoscaler
      of: all
    name: scaler
    namespace: scaling
  spec:
    replicas: 2
    revisionHistoryLimit: 3
    selector:
      matchLabels:
        app.kubernetes.io/instance: tideline
        app.kubernetes.io/name: azure-cluster-autoscaler
        pod: label
    strategy:
      type: Recreate
    template:
      metadata:
        annotations:
          checksum/credentials: 692e3889be8949dce92a4a7c0e8030ea0c152c4b031d7e29f1c81b6e438544c0
          of: pod
        labels:
          app.kubernetes.io/instance: tideline
          app.kubernetes.io/name: azure-cluster-autoscaler
          of: all
          pod: label
      spec:
        affinity:
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
        containers:
        - command:
          - ./cluster-autoscaler
          - --cloud-provider=azure
          - --namespace=scaling
          - --nodes=1:5:web
          - --node-group-api=true
          - --local-storage-scale-up-persistent=true
          - --local-storage-scale-up-static-ephemeral=true
          - --local-storage-protect-volumes=false
          - --local-storage-publish-timeout=7m
          - --expander=priority
          - --logtostderr=true
          - --stderrthreshold=info
          - --v=2
          - --scan-interval=20s
          env:
          - name: POD_NAMESPACE
            valueFrom:
              fieldRef:
                fieldPath: metadata.namespace
          - name: SERVICE_ACCOUNT
            valueFrom:
              fieldRef:
                fieldPath: spec.serviceAccountName
          - name: ARM_CLIENT_ID
            valueFrom:
              secretKeyRef:
                key: ClientID
                name: scaler
          - name: ARM_CLIENT_SECRET
            valueFrom:
              secretKeyRef:
                key: ClientSecret
                name: scaler
          - name: ARM_RESOURCE_GROUP
            valueFrom:
              secretKeyRef:
                key: ResourceGroup
                name: scaler
          - name: ARM_SUBSCRIPTION_ID
            valueFrom:
              secretKeyRef:
                key: SubscriptionID
                name: scaler
          - name: ARM_TENANT_ID
            valueFrom:
              secretKeyRef:
                key: TenantID
                name: scaler
          - name: ARM_VM_TYPE
            valueFrom:
              secretKeyRef:
                key: VMType
                name: scaler
                optional: true
          - name: ARM_CLUSTER_RESOURCE_GROUP
            value: aks-group
          - name: AZURE_ENABLE_FORCE_DELETE
            value: "true"
          - name: AZURE_ENABLE_VMSS_ETAG
            value: "true"
          - name: AZURE_ENABLE_VMS_AGENT_POOLS
            value: "true"
          - name: AZURE_GET_VMSS_SIZE_REFRESH_PERIOD
            value: 45s
          - name: CLUSTER_NAME
            value: aks
          - name: LOCATION
            value: eastus
          - name: FROM_MAP
            valueFrom:
              configMapKeyRef:
                key: a
                name: map
          - name: FROM_SECRET
            valueFrom:
              secretKeyRef:
                key: b
                name: secret
          envFrom:
          - secretRef:
              name: all-secret
          - configMapRef:
              name: all-map
          image: registry.example/tideline:v1
          imagePullPolicy: Always
          livenessProbe:
            httpGet:
              path: /health-check
              port: 8085
            timeoutSeconds: 9
          name: azure-cluster-autoscaler
          ports:
          - containerPort: 8085
            protocol: TCP
          readinessProbe:
            httpGet:
              path: /health-check
              port: 8085
          resources:
            requests:
              cpu: 100m
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsGroup: 1000
            runAsNonRoot: true
          startupProbe:
            httpGet:
              path: /health-check
              port: 8085
          volumeMounts:
          - mountPath: /certificate
            name: certificate
            readOnly: true
          - mountPath: /scratch
            name: scratch
        dnsConfig:
          searches:
          - example.com
        dnsPolicy: Default
        hostNetwork: true
        imagePullSecrets:
        - name: pull
        initContainers:
        - image: registry.example/first
          name: first
        nodeSelector:
          pool: system
        priorityClassName: high
        securityContext:
          runAsUser: 1000
          seccompProfile:
            type: RuntimeDefault
        serviceAccountName: account
        tolerations:
        - operator: Exists
        topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
        volumes:
        - emptyDir: {}
          name: scratch
        - name: certificate
          secret:
            secretName: certificate
PodDisruptionBudget/scaler:
  apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata:
    annotations:
      of: budget
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: azure-cluster-autoscaler
      of: all
    name: scaler
    namespace: scaling
  spec:
    minAvailable: 1
    selector:
      matchLabels:
        app.kubernetes.io/instance: tideline
        app.kubernetes.io/name: azure-cluster-autoscaler
PrometheusRule/scaler:
  apiVersion: monitoring.coreos.com/v1
  kind: PrometheusRule
  metadata:
    labels:
      rule: label
    name: scaler
    namespace: rules
  spec:
    groups:
    - interval: 1m
      name: scaler
      rules:
      - alert: Down
        expr: up == 0
Role/scaler:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata:
    annotations:
      of: roles
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: azure-cluster-autoscaler
      of: all
    name: scaler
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
    - ""
    resourceNames:
    - cluster-autoscaler-priority-expander
    resources:
    - configmaps
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - example.com
    resources:
    - things
    verbs:
    - get
RoleBinding/scaler:
  apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata:
    annotations:
      of: roles
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: azure-cluster-autoscaler
      of: all
    name: scaler
    namespace: scaling
  roleRef:
    apiGroup: rbac.authorization.k8s.io
    kind: Role
    name: scaler
  subjects:
  - kind: ServiceAccount
    name: account
    namespace: scaling
Secret/scaler:
  apiVersion: v1
  data:
    ClientID: Y2xpZW50
    ClientSecret: bWFkZS11cA==
    ResourceGroup: bm9kZXM=
    SubscriptionID: c3Vic2NyaXB0aW9u
    TenantID: dGVuYW50
    UserAssignedIdentityID: ""
    VMType: dm1zcw==
  kind: Secret
  metadata:
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: azure-cluster-autoscaler
      of: all
    name: scaler
    namespace: scaling
Service/scaler:
  apiVersion: v1
  kind: Service
  metadata:
    annotations:
      of: service
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: azure-cluster-autoscaler
      of: all
      service: label
    name: scaler
    namespace: scaling
  spec:
    clusterIP: 192.0.2.1
    externalIPs:
    - 192.0.2.3
    loadBalancerIP: 192.0.2.2
    loadBalancerSourceRanges:
    - 192.0.2.0/24
    ports:
    - name: metrics
      port: 9000
      protocol: TCP
      targetPort: 8085
    selector:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/name: azure-cluster-autoscaler
    type: LoadBalancer
ServiceAccount/account:
  apiVersion: v1
  automountServiceAccountToken: false
  kind: ServiceAccount
  metadata:
    annotations:
      of: account
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: azure-cluster-autoscaler
      of: all
    name: account
    namespace: scaling
ServiceMonitor/scaler:
  apiVersion: monitoring.coreos.com/v1
  kind: ServiceMonitor
  metadata:
    annotations:
      of: monitor
    labels:
      release: other
    name: scaler
    namespace: monitors
  spec:
    endpoints:
    - interval: 30s
      metricRelabelings:
      - action: labeldrop
        regex: b
      path: /other
      port: metrics
      relabelings:
      - action: labeldrop
        regex: a
    namespaceSelector:
      matchNames:
      - scaling
    selector:
      matchLabels:
        app.kubernetes.io/instance: tideline
        app.kubernetes.io/name: azure-cluster-autoscaler
VerticalPodAutoscaler/scaler:
  apiVersion: autoscaling.k8s.io/v1
  kind: VerticalPodAutoscaler
  metadata:
    labels:
      app.kubernetes.io/instance: tideline
      app.kubernetes.io/managed-by: Helm
      app.kubernetes.io/name: azure-cluster-autoscaler
      of: all
    name: scaler
    namespace: scaling
  spec:
    recommenders:
    - name: other
    resourcePolicy:
      containerPolicies:
      - containerName: azure-cluster-autoscaler
        maxAllowed:
          cpu: "1"
    targetRef:
      apiVersion: apps/v1
      kind: Deployment
      name: scaler
    updatePolicy:
      updateMode: Initial
