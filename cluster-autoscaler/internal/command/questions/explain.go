package questions

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/api/answer"
	"tideline.internal/cluster-autoscaler/internal/api/plan"
	planning "tideline.internal/cluster-autoscaler/internal/command/plan"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
	"tideline.internal/cluster-autoscaler/internal/observe/manifest"
	"tideline.internal/cluster-autoscaler/internal/report/render"
)

// maxPods bounds the pods that a question's manifests make, since they take the autoscaler's own memory.
const maxPods = 5000

func wantsObject(r *http.Request) bool { return r.URL.Query().Has("object") }

func reply(w http.ResponseWriter, r *http.Request, preface answer.Preface, object any) {
	if send(w, preface); wantsObject(r) {
		send(w, object)
	}
}

// decideAnew is for a pod or a node that is younger than the latest plan.
func (l *leader) decideAnew(r *http.Request) (*plan.Plan, error) {
	if !l.deciding.TryLock() {
		return nil, errBusy
	}
	defer l.deciding.Unlock()
	decision, _, err := planning.Try(r.Context(), l.loop.Snapshot(), &manifest.Change{}, 0)
	return decision, err
}

func (l *leader) explainPod(w http.ResponseWriter, r *http.Request) (err error) {
	key := cluster.Key{Namespace: r.URL.Query().Get("namespace"), Name: r.URL.Query().Get("name")}
	pod, _ := l.loop.Find(key)
	decision := l.latest()
	outcome := func() *plan.PodOutcome {
		if pod != nil && pod.Spec.NodeName != "" {
			return planning.Scheduled(pod)
		}
		return lo.FindOrElse(decision.Pods, nil, func(outcome *plan.PodOutcome) bool { return outcome.Source.Key() == key })
	}
	if planned := outcome(); pod != nil && pod.Spec.NodeName == "" && (planned == nil || planned.Source != pod) {
		if decision, err = l.decideAnew(r); err != nil {
			return err
		}
		pod, _ = l.loop.Find(key)
	}
	if pod == nil || outcome() == nil {
		return refusal{http.StatusNotFound, fmt.Sprintf("pod %s does not exist, has finished or is being deleted; -n gives its namespace", key)}
	}
	reply(w, r, answer.Preface{Text: render.Pod(decision, outcome())}, outcome())
	return nil
}

func (l *leader) explainNode(w http.ResponseWriter, r *http.Request) (err error) {
	name := strings.ToLower(r.URL.Query().Get("name"))
	actions := lo.Filter(l.record.History.Actions(), func(action answer.Action, _ int) bool { return action.Concerns(name) })
	_, exists := l.loop.Find(cluster.Key{Name: name})
	decision := l.latest()
	outcome := func() *plan.NodeOutcome {
		return lo.FindOrElse(decision.Nodes, nil, func(node *plan.NodeOutcome) bool { return exists && node.Name == name })
	}
	if exists && outcome() == nil {
		if decision, err = l.decideAnew(r); err != nil {
			return err
		}
	}
	preface := answer.Preface{Text: fmt.Sprintf("Node %s is gone.\n", render.Printable(name)), Actions: actions}
	if node := outcome(); node != nil {
		preface.Text = render.Node(decision, node)
	} else if len(actions) == 0 {
		return refusal{http.StatusNotFound, fmt.Sprintf("node %s does not exist, and the autoscaler's history has no removal of it", name)}
	}
	reply(w, r, preface, struct {
		*plan.NodeOutcome
		Name    string          `json:"name"`
		Actions []answer.Action `json:"actions,omitempty"`
	}{outcome(), name, actions})
	return nil
}

func (l *leader) plan(w http.ResponseWriter, r *http.Request) error {
	if !l.deciding.TryLock() {
		return errBusy
	}
	defer l.deciding.Unlock()
	var change manifest.Change
	if r.Method == http.MethodPost {
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, answer.MaxChangeBytes)).Decode(&change); err != nil {
			return fmt.Errorf("read the manifests: %w", err)
		}
	}
	decision, notes, err := planning.Try(r.Context(), l.loop.Snapshot(), &change, maxPods)
	if err != nil {
		return err
	}
	if !wantsObject(r) {
		send(w, answer.Preface{Text: render.Plan(decision), Notes: notes})
		return nil
	}
	send(w, answer.Preface{Notes: notes})
	return sendPlan(w, decision)
}

// sendPlan writes one pod at a time. Replicas share their reasons in memory, and in JSON each has one for every node group.
func sendPlan(w http.ResponseWriter, decision *plan.Plan) error {
	withoutPods, err := json.Marshal(struct {
		*plan.Plan
		Pods any `json:"pods,omitempty"`
	}{Plan: decision})
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(w, `%s,"pods":[`, bytes.TrimSuffix(withoutPods, []byte("}")))
	for i, pod := range decision.Pods {
		if _, err := fmt.Fprint(w, lo.Ternary(i > 0, ",", " ")); err != nil {
			break
		}
		send(w, pod)
	}
	_, _ = fmt.Fprintln(w, "]}")
	return nil
}
