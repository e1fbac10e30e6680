package fit

import (
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"

	"tideline.internal/cluster-autoscaler/internal/decide/labelindex"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// defaultSpread finds the selectors of the profile's default spread constraints, during one decision.
type defaultSpread struct {
	services  labelindex.Selectors[*corev1.Service]
	selectors map[replicasKey]labels.Selector
}

type replicasKey struct {
	labels     *selectorGroup
	controller cluster.Controller
}

// defaultSelectorOf returns the selector that the pod's Services and controller give it, or nil if it gets no default constraint.
func (s *Snapshot) defaultSelectorOf(pod *Pod) labels.Selector {
	if !s.config.Profile.SpreadsByDefault || len(pod.object.Spec.TopologySpreadConstraints) > 0 {
		return nil
	}
	d, key := &s.defaultSpread, replicasKey{pod.selectorGroup, pod.Source.ControllerKey()}
	if d.services == nil {
		d.services, d.selectors = labelindex.Selectors[*corev1.Service]{}, map[replicasKey]labels.Selector{}
		for _, service := range s.view.Services {
			if len(service.Spec.Selector) > 0 {
				d.services.Add(service.Namespace, labels.SelectorFromValidatedSet(service.Spec.Selector), service)
			}
		}
	}
	if d.selectors[key] == nil {
		factory := s.scheduler.factory
		d.selectors[key] = helper.DefaultSelector(pod.object, someServices(d.services.Candidates(pod.object.Namespace, pod.object.Labels)),
			factory.Core().V1().ReplicationControllers().Lister(), factory.Apps().V1().ReplicaSets().Lister(), factory.Apps().V1().StatefulSets().Lister())
	}
	return lo.Ternary(d.selectors[key].Empty(), nil, d.selectors[key])
}

// someServices spares the scheduler's helper a look at every Service of the namespace.
type someServices []*corev1.Service

func (l someServices) Services(string) corelisters.ServiceNamespaceLister { return l }
func (l someServices) List(labels.Selector) ([]*corev1.Service, error)    { return l, nil }
func (someServices) Get(name string) (*corev1.Service, error) {
	return nil, apierrors.NewNotFound(corev1.Resource("services"), name)
}

// defaultSelectorKeys returns the label keys that the object may bring into a default selector.
func defaultSelectorKeys(object metav1.Object) []string {
	switch o := object.(type) {
	case *corev1.Service:
		return lo.Keys(o.Spec.Selector)
	case *corev1.ReplicationController:
		return lo.Keys(o.Spec.Selector)
	case *appsv1.ReplicaSet:
		return keysOf(o.Spec.Selector)
	case *appsv1.StatefulSet:
		return keysOf(o.Spec.Selector)
	}
	return nil
}
