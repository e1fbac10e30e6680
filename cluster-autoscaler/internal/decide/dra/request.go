package dra

import (
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"tideline.internal/cluster-autoscaler/internal/api/why"
	"tideline.internal/cluster-autoscaler/internal/observe/cluster"
)

// Request is the devices that a pod needs. A nil Request needs none.
type Request struct {
	// Invalid says why no node can give them.
	Invalid *why.Reason

	pod    *cluster.Pod
	claims []requestedClaim
	// extended are the extended resources that the pod requests, if a class meets any of them.
	extended []corev1.ResourceName
	// signature is equal for requests that the same devices meet.
	signature string
}

// requestedClaim is one claim of a pod.
type requestedClaim struct {
	name string
	spec *claimSpec
	// shared is nil for a claim that is allocated anew wherever the pod goes.
	shared *claim
}

// claimSpec is what a claim asks for.
type claimSpec struct {
	*resourcev1.ResourceClaimSpec
	signature string
	// leastDevices is how many free devices it takes at least, unless they can be shared.
	leastDevices int
	classes      []string
	selectsUUID  bool
}

func newClaimSpec(spec *resourcev1.ResourceClaimSpec) *claimSpec {
	// Generated encoders cannot fail.
	encoded, _ := spec.Marshal()
	s := &claimSpec{ResourceClaimSpec: spec, signature: cluster.Digest(encoded)}
	note := func(class string, selectors []resourcev1.DeviceSelector) {
		s.classes, s.selectsUUID = append(s.classes, class), s.selectsUUID || selectsUUID(selectors)
	}
	for _, request := range spec.Devices.Requests {
		if exact := request.Exactly; exact != nil {
			if note(exact.DeviceClassName, exact.Selectors); !lo.FromPtr(exact.AdminAccess) {
				s.leastDevices += int(exact.Count)
			}
		}
		for _, alternative := range request.FirstAvailable {
			note(alternative.DeviceClassName, alternative.Selectors)
		}
		s.leastDevices += int(lo.Min(lo.Map(request.FirstAvailable, func(r resourcev1.DeviceSubRequest, _ int) int64 { return r.Count })))
	}
	return s
}

func selectsUUID(selectors []resourcev1.DeviceSelector) bool {
	return slices.ContainsFunc(selectors, func(s resourcev1.DeviceSelector) bool { return mentionsUUID(lo.FromPtr(s.CEL).Expression) })
}

// Request returns what a pod without a node needs.
func (a *Allocator) Request(pod *cluster.Pod) *Request { return a.request(pod, false) }

// ReplacementRequest returns what a new pod like this one needs: new claims from its templates, and the same named ones.
func (a *Allocator) ReplacementRequest(pod *cluster.Pod) *Request { return a.request(pod, true) }

func (a *Allocator) request(pod *cluster.Pod, replacement bool) *Request {
	if len(pod.Spec.ResourceClaims) == 0 && (len(a.mapped) == 0 || !a.requestsMappedResource(pod)) {
		return nil
	}
	if a.Unavailable != nil {
		return &Request{Invalid: a.Unavailable, pod: pod, signature: a.Unavailable.Code}
	}
	r := &Request{pod: pod}
	for i := range pod.Spec.ResourceClaims {
		// What cannot be known of a DaemonSet pod must not cost it the claims that can.
		if problem := a.addClaim(r, &pod.Spec.ResourceClaims[i], replacement); problem != nil && (!replacement || !pod.IsDaemonSetPod()) {
			return &Request{Invalid: problem, pod: pod, signature: problem.Message}
		}
	}
	if c := a.extendedClaim(pod); c != nil && c.allocation != nil && !replacement {
		r.claims = append(r.claims, requestedClaim{c.object.Name, c.spec, c})
	} else if a.requestsMappedResource(pod) {
		r.extended, r.signature = slices.Sorted(maps.Keys(pod.Shape.Requests)), pod.Shape.ID
	}
	for _, c := range r.claims {
		if r.signature += c.spec.signature; c.shared != nil {
			r.signature += "(" + pod.Namespace + "/" + c.name + ")"
		}
	}
	return lo.Ternary(r.signature == "", nil, r)
}

func (a *Allocator) addClaim(r *Request, entry *corev1.PodResourceClaim, replacement bool) *why.Reason {
	name, awaited := r.pod.ResourceClaimName(entry)
	c, own := a.claims[cluster.Key{Namespace: r.pod.Namespace, Name: name}], entry.ResourceClaimName == nil
	requested := requestedClaim{name: name}
	switch {
	case name == "" && !awaited:
		return nil
	case awaited && replacement:
		template := cluster.Key{Namespace: r.pod.Namespace, Name: lo.FromPtr(entry.ResourceClaimTemplateName)}
		if requested.name, requested.spec = entry.Name, a.specOf(template); requested.spec == nil {
			return invalid("no pod has a claim from template %s, so what it asks for is not known", template.Name).WithFix("run one such pod")
		}
	case awaited:
		return invalid("its claim %s has not been created", entry.Name).WithFix("check that its ResourceClaimTemplate exists")
	case c == nil:
		return invalid("claim %s does not exist", name).WithFix("create it")
	case c.object.DeletionTimestamp != nil && (!own || !replacement):
		return invalid("claim %s is being deleted", name).WithFix("create it again")
	case own && !isOwnedBy(c.object, r.pod):
		return invalid("claim %s belongs to another pod", name).WithFix("delete the pod")
	case own && (replacement || c.allocation == nil):
		requested.spec = c.spec
	case slices.ContainsFunc(r.claims, func(other requestedClaim) bool { return other.shared == c }):
		return nil
	default:
		requested.spec, requested.shared = c.spec, c
	}
	for _, class := range requested.spec.classes {
		if a.view.DeviceClasses.Named(class) == nil && (replacement || c.allocation == nil) {
			return invalid("claim %s asks for DeviceClass %s, which does not exist", requested.name, class).WithFix("install the driver, or correct the name")
		}
	}
	r.claims = append(r.claims, requested)
	return nil
}

func invalid(format string, args ...any) *why.Reason {
	return refusal(why.DeviceClaimInvalid, format, args...)
}

// refusal starts its message with the code, so that an event can be found by it.
func refusal(code, format string, args ...any) *why.Reason {
	return why.Because(code, code+": "+format, args...)
}

func (a *Allocator) requestsMappedResource(pod *cluster.Pod) bool {
	for name, amount := range pod.Shape.Requests {
		if a.ClassOf(name) != nil && !amount.IsZero() {
			return true
		}
	}
	return false
}

// extendedClaim returns the claim that the scheduler has made for the pod's extended resources, or nil.
func (a *Allocator) extendedClaim(pod *cluster.Pod) *claim {
	if status := pod.Status.ExtendedResourceClaimStatus; status != nil {
		return a.claims[cluster.Key{Namespace: pod.Namespace, Name: status.ResourceClaimName}]
	}
	return nil
}

// specOf returns what the newest claim from a template asks for, or nil. We have no permission to read templates.
func (a *Allocator) specOf(template cluster.Key) *claimSpec {
	spec, known := a.templates[template]
	if known {
		return spec
	}
	var newest *resourcev1.ResourceClaim
	for name := range a.madeFrom[template] {
		c := a.claims[cluster.Key{Namespace: template.Namespace, Name: name}]
		if c != nil && (newest == nil || c.object.CreationTimestamp.After(newest.CreationTimestamp.Time) || c.object.CreationTimestamp.Equal(&newest.CreationTimestamp) && name < newest.Name) {
			newest, spec = c.object, c.spec
		}
	}
	a.templates[template] = spec
	return spec
}

// TemplateSpec returns what claims from the template ask for, or nil if that is not known.
func (a *Allocator) TemplateSpec(template cluster.Key) *resourcev1.ResourceClaimSpec {
	return lo.FromPtr(a.specOf(template)).ResourceClaimSpec
}

// RememberTemplate says what claims from the template asked for, in case no pod has one now.
func (a *Allocator) RememberTemplate(template cluster.Key, spec resourcev1.ResourceClaimSpec) {
	if a.specOf(template) == nil {
		a.templates[template] = newClaimSpec(&spec)
	}
}

// Signature is equal for requests that the same devices meet, also across restarts.
func (r *Request) Signature() string {
	if r == nil {
		return ""
	}
	return r.signature
}

// Claims returns the names of the claims.
func (r *Request) Claims() []string {
	return lo.Map(lo.FromPtr(r).claims, func(c requestedClaim, _ int) string { return c.name })
}

// ReachesOtherNodes reports whether the request can use devices that a pod on another node can take.
func (a *Allocator) ReachesOtherNodes(r *Request) bool {
	return r != nil && (len(a.shared) > 0 || slices.ContainsFunc(r.claims, func(c requestedClaim) bool { return c.shared != nil }))
}
