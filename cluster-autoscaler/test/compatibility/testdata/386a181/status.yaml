apiVersion: v1
binaryData:
  memory.json.gz: H4sIAAAAAAAE/+xZ32/bOBL+V4R5ugNkV78syQLuoWmy3SR7aTdJr3spgoCSxjYbWfSRlIPE8P9+GEqOFVlJs2jTPeDil8TWaDgkZz5+33AFS5SKixIS14apFNVCQbKClOls9uZMszJnMr/aj9XV0odkBRrni4JphGQFmSgnfAoJzK4Cn30u/I/BCT8/qv4NNiheZggJeI4XDlxv4IXnbpiMnMQJh8Fo7I99J7wAG3LMCiYxh+QLFCzFwmJTLPVCiAJsKFiKhZWiZsPrKkVZokY15OINk9kMbChYioWVombD6ypFWW6e81JpVmY40LcLfMpQqPunWVEpjXLAKi1UxgqUHae6mfugFPnW6YTxopI4yMWc8XKYomad9yROaYVtqKfz7RfuRLn135o4u6skDjMxf8Om3UXqNZu3A+21EGqgrqv72HptFpILyfXt01ZKC8mmuJBiwove8Hln31qDcdHeCVrfzhr2b+gjY2qxEIWY3g5zrq6HmeKtlXuwtveGD0PpbNgjVo0nzXiprRxznjGN+T9M6SQn4iybYV4VCJfrtQ2pEJqXU6qtTRrR/9mmhPZO4vLDr+/+dXPsfr3Qf/wO9veUUJZhgZJpIe/3rCcvmcxmTz3vX/MeR//7RWSQ7X6urd1ulVTPovUaPpJ0T9lqjtudaBn+tIpoYn4Qx31av3yVXFIFsOxaTCaU9VWpebF7OLiJGw7H/jgajUdBRKdDRviVwFmVqkzyheaiPMX/VKi0Op9JoXWBOdgwR6XYFCGBcyGsOStvLYm1mTUR0tIzrizVcjKEtQ2aySnqzcF3U/YGFA0d34ndURyZgNgN4xpzmoTzxqk/Y/qmeO955yZuNPRdP4jG/ti/gDVhQS4ZL2snvVjw9vgjS2+Ws6tfxx8OL/bSVyx4Gp//5IH6igXmoP7LsMCGAplsCqAQSvcVnuMPI2fkep7nBoQEhjoZavoQPmdC6ZLNERL4G/39O1V2xhYsI8JCJHVRQQIh2ICLGc5RsmLQoCEk4Hrxe24QZC7kLf3geuaHcslzzgzXmhoPLtiwELkyNg6NwopCZEyztKiPcmP2EgPlkhNLh+TLCmiOkMAuZIMNRJsO9yEBsGED7sd4qyApq6KwdwIWVUnw563XlwaXqI6e4ijvD377cBWwo5MD9/TzwT+DV1x6xaUW9aP06yxIP4Nsyq+rFJqf/zJceoSjuF5IAtbxzt1awEbDURA4ge8EnkEmLKd6BonvjvywZgSbDyk+pX+pBeIuyjlJ11fDd97WyMJFSe92Kc4MJVpcWaXQFpaims6sDeA1bAethv5gbil+hxYvaw5UCxvDfqayl/I4XYGuEE0UlXxsBkHsx340GnsXhIo8r+FQN2LZYPBG5dyxjwdfjxS/mKfvRhJJez9CnHbi2G0U9AiRV0WjWoqmKahunbUO0K36aWwfFF/L8P9GqNgw4VLpM8SSMpeyua5m+makfn0OXyOxhXvVDzYsWVFRidArxDYmE8yI2rQ6AetLG5je45LwQssKSQ20yRBL8dkk50cEs8ENmlzNX+hQfx5RCt8TcXoGJfo+ly9LfmLDfVpacG3DDaa0Hr0Axn8fB+Ufe/Hhp9H86ILRRr8CWE3OX0CGNaD0CmAPG8gbbt8hW6Yf2QWwG0y3+PVjsGcrLoYmkuWcjgdif98QYTHB4nNEWBg8F1u+z+XLYosbrtf2vWLbLtU3lRrJsTYkrW0gpVmc1cKdwMn0MIwcNu3mvpua5fyM39GWdG9x7IZLMSKYkIA8Gpx+8j7vHWZ3eXT82X9U1gUdUkaEedvW3h3v5F2o6NroRw7Y6p39nAFbovjnDGj4Q7LqGW0/+OHL2Zx1uzP7rb7xo56HqCnJNoHfOE6OE1YV1D1wIj8K3NgLHKcBhhoPlMohaT9dd9PgdHEzOdw7CvFaL7+ybPr8vKOKUHRD92lBKyVRoVyadK7JmakOSGCTnTYYbEwAmdKVGlAvh/BKmeZvTWG+rCArmKL+zv4hHh3Lm/yX08nBaHY7ARs2vZL1JXE48vZWE0EgNrjajGNNosCNvHE8CD3XHwTjMB3EXpQOWOCxEMNRzAJGAW+80cnZ3/562HfeTnjfiLYVVGWJmNc9ZEqYDcbD0/etaxtYpvmy6Y1RLCw3brovmsY1idw4cGPT+pY4F0sacdfU8Ye+7wa+71CL+8Fl1zPdU3Jsu+J/YqhWeT4yVA1aUey7URzE1II3ichzzCHRssL1+r8BAAD//5zgEqEGHwAA
data:
  status: |
    time: 2026-12-26 16:51:20.832054068 +0000 UTC
    autoscalerStatus: Running
    clusterWide:
      health:
        status: Healthy
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
        nodeCounts:
          registered:
            total: 2
            ready: 2
            notStarted: 0
            suspended: 0
            unready:
              total: 0
              resourceUnready: 0
          longUnregistered: 0
          unregistered: 1
      scaleUp:
        status: InProgress
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:51:17Z
      scaleDown:
        status: CandidatesPresent
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
        candidates: 1
    nodeGroups:
    - name: batch/Standard_D8s_v3
      health:
        status: Healthy
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
        nodeCounts:
          registered:
            total: 0
            ready: 0
            notStarted: 0
            suspended: 0
            unready:
              total: 0
              resourceUnready: 0
          longUnregistered: 0
          unregistered: 0
        cloudProviderTarget: 0
        minSize: 0
        maxSize: 5
      scaleUp:
        status: NoActivity
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
        backoffInfo: {}
      scaleDown:
        status: NoCandidates
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
    - name: booting
      health:
        status: Healthy
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
        nodeCounts:
          registered:
            total: 0
            ready: 0
            notStarted: 0
            suspended: 0
            unready:
              total: 0
              resourceUnready: 0
          longUnregistered: 0
          unregistered: 1
        cloudProviderTarget: 1
        minSize: 0
        maxSize: 5
      scaleUp:
        status: InProgress
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:51:17Z
        backoffInfo: {}
      scaleDown:
        status: NoCandidates
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
    - name: drained
      health:
        status: Healthy
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
        nodeCounts:
          registered:
            total: 0
            ready: 0
            notStarted: 0
            suspended: 0
            unready:
              total: 0
              resourceUnready: 0
          longUnregistered: 0
          unregistered: 0
        cloudProviderTarget: 0
        minSize: 0
        maxSize: 5
      scaleUp:
        status: NoActivity
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
        backoffInfo: {}
      scaleDown:
        status: NoCandidates
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:51:03Z
    - name: failing
      health:
        status: Healthy
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
        nodeCounts:
          registered:
            total: 0
            ready: 0
            notStarted: 0
            suspended: 0
            unready:
              total: 0
              resourceUnready: 0
          longUnregistered: 0
          unregistered: 0
        cloudProviderTarget: 0
        minSize: 0
        maxSize: 5
      scaleUp:
        status: Backoff
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:07Z
        backoffInfo:
          errorCode: AllocationFailed
          errorMessage: There is not enough capacity for the requested size in this region.
      scaleDown:
        status: NoCandidates
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
    - name: idle
      health:
        status: Healthy
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
        nodeCounts:
          registered:
            total: 1
            ready: 1
            notStarted: 0
            suspended: 0
            unready:
              total: 0
              resourceUnready: 0
          longUnregistered: 0
          unregistered: 0
        cloudProviderTarget: 1
        minSize: 0
        maxSize: 5
      scaleUp:
        status: NoActivity
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
        backoffInfo: {}
      scaleDown:
        status: CandidatesPresent
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
        candidates: 1
    - name: web
      health:
        status: Healthy
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
        nodeCounts:
          registered:
            total: 1
            ready: 1
            notStarted: 0
            suspended: 0
            unready:
              total: 0
              resourceUnready: 0
          longUnregistered: 0
          unregistered: 0
        cloudProviderTarget: 1
        minSize: 0
        maxSize: 3
      scaleUp:
        status: NoActivity
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
        backoffInfo: {}
      scaleDown:
        status: NoCandidates
        lastProbeTime: 2026-12-26T16:51:20Z
        lastTransitionTime: 2026-12-26T16:50:06Z
kind: ConfigMap
metadata:
  annotations:
    cluster-autoscaler.kubernetes.io/last-updated: 2026-12-26 16:51:20.832054068 +0000
      UTC
    tideline.internal/memory-time: "2026-12-26T16:51:20Z"
  creationTimestamp: "2026-12-26T16:50:06Z"
  name: cluster-autoscaler-status
  namespace: kube-system
  resourceVersion: "646"
  uid: dfbea4ca-8fb8-4593-9790-3ec12faf952b
