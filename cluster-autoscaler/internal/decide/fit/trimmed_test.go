package fit_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"tideline.internal/cluster-autoscaler/internal/decide/fit"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/test/scene"
)

// Pods are written as text, so that a minor that lacks a field just leaves it out.
const (
	mounts    = `[{name: c, volumeMounts: [{name: plain, mountPath: /a}, {name: v, mountPath: /b, bindMountOptions: [noexec]}]}]`
	avoidSelf = `{labelSelector: {matchLabels: {app: web}}, topologyKey: kubernetes.io/hostname}`
	otherZone = `{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [z9]}]}`
	spread    = `maxSkew: 1, minDomains: 3, topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}`
)

var podsToTrim = []string{
	`spec: {containers: ` + mounts + `}`,
	`spec: {initContainers: ` + mounts + `}`,
	`spec: {ephemeralContainers: ` + mounts + `}`,
	`spec: {containers: [{name: c, restartPolicy: Never, restartPolicyRules: [{action: RestartAllContainers}]}]}`,
	`spec: {hostNetwork: true, hostUsers: false}`,
	`spec: {containers: [{name: c, ports: [{containerPort: 80, hostPort: 80, protocol: UDP, hostIP: 127.0.0.1}]}]}`,
	`spec: {containers: [{name: c, ports: [{containerPort: 80}]}]}`,
	`spec: {initContainers: [{name: c, restartPolicy: Always, ports: [{containerPort: 80, hostPort: 80}]}]}`,
	`spec: {containers: [{name: c, resources: {requests: {cpu: 5}, limits: {cpu: 9}}}]}`,
	`spec: {initContainers: [{name: c, resources: {requests: {memory: 20Gi}}}]}`,
	`spec: {overhead: {cpu: 5}}`,
	`spec: {resources: {requests: {cpu: 5}}}`,
	`{spec: {containers: [{name: c, resources: {requests: {cpu: 2}}}]}, status: {containerStatuses: [{name: c, allocatedResources: {cpu: 7}, resources: {requests: {cpu: 7}}}]}}`,
	`spec: {nodeSelector: {group: other}}`,
	`spec: {tolerations: [{key: special, operator: Exists}]}`,
	`spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [` + otherZone + `]}}}}`,
	`spec: {affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: ` + otherZone + `}]}}}`,
	`spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [` + avoidSelf + `]}}}`,
	`spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [` + avoidSelf + `]}}}`,
	`spec: {affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: ` + avoidSelf + `}]}}}`,
	`spec: {topologySpreadConstraints: [{whenUnsatisfiable: DoNotSchedule, ` + spread + `}]}`,
	`spec: {topologySpreadConstraints: [{whenUnsatisfiable: ScheduleAnyway, ` + spread + `}]}`,
	`spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: missing}}]}`,
	`spec: {volumes: [{name: v, ephemeral: {volumeClaimTemplate: {spec: {}}}}]}`,
	`spec: {volumes: [{name: v, iscsi: {iqn: disk}}, {name: s, secret: {secretName: s}}]}`,
}

// Each pod is tried on a node that already runs a replica of it, and on an empty, tainted one.
func TestFiltersCannotTellATrimmedPodFromAFullOne(t *testing.T) {
	rejectingPlugins := map[string]bool{}
	for _, text := range podsToTrim {
		full, trimmed := filterStatusesOf(t, text, false), filterStatusesOf(t, text, true)
		assert.Equal(t, full, trimmed, text)
		for _, status := range full {
			if status != nil {
				rejectingPlugins[status.Plugin] = true
			}
		}
	}
	require.GreaterOrEqual(t, len(rejectingPlugins), 7, "the pods must meet most filters: %v", rejectingPlugins)
}

func filterStatusesOf(t *testing.T, text string, trim bool) (statuses []*fit.FilterStatus) {
	s := scene.New(t)
	g := s.Group("a")
	g.Node("n1")
	g.Node("n2", scene.Taint("special", ""))
	for i, node := range []string{"n1", ""} {
		pod := &corev1.Pod{ObjectMeta: scene.NewPod("web", fmt.Sprint("web-", i), s.Now).ObjectMeta}
		require.NoError(t, yaml.Unmarshal([]byte(text), pod))
		pod.Spec.NodeName = node
		held := s.Queue.Pod(pod)
		if !trim {
			held = &cluster.Pod{Pod: *pod, Shape: held.Shape}
		}
		s.Put(held)
	}
	view := &cluster.View{}
	snapshot, err := fit.New(t.Context(), view, fit.Config{Profile: s.Config.Profile, Plain: true})
	require.NoError(t, err)
	view.Apply(s.Queue.Take(), snapshot.Update)
	trial := side{Snapshot: snapshot}
	trial.begin(view, s)
	defer snapshot.End()
	for _, node := range trial.Nodes() {
		statuses = append(statuses, trial.Check(trial.pods[0], node))
	}
	return statuses
}
