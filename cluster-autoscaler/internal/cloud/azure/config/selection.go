package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	corev1 "k8s.io/api/core/v1"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/nodetemplate"
	"tideline.internal/cluster-autoscaler/internal/options"
)

// Selection says which node groups are managed.
type Selection struct {
	Specs     []NodeGroupSpec
	Discovery *Discovery
	// DeleteOnly is set for a caller that cannot handle deallocated VMs.
	DeleteOnly bool
}

// The scale-down policies of --nodes.
const (
	Delete     = "Delete"
	Deallocate = "Deallocate"
)

// NodeGroupSpec names a scale set, or one VM size of a VMs pool, with its minimum and maximum size.
type NodeGroupSpec struct {
	ID, Name, VMSize string
	Min, Max         int
	// Policy is "" if the flag names none, which leaves the choice to the agent pool.
	Policy string
	Labels map[string]string
	Taints []corev1.Taint
}

// Discovery is all the --node-group-auto-discovery flags, which must match together.
type Discovery struct {
	tags [][2]string
	// min and max stand in for missing tags.
	min, max *int
	// matchesNothing is set by a flag with no tag in it.
	matchesNothing bool
	// everyBounded takes whatever has both bounds, and passes over the rest in silence.
	everyBounded bool
}

func parseSelection(opts options.Cloud) (Selection, error) {
	var s Selection
	for _, flag := range opts.Nodes {
		d, err := parseSpec(flag)
		if err != nil {
			return s, fmt.Errorf("--nodes=%s: %w; the form is MIN:MAX:SCALESET or MIN:MAX:POOL/SIZE, or MIN:MAX:POLICY:NAME[:LABELS[|TAINTS]]", flag, err)
		}
		earlier, repeated := lo.Find(s.Specs, func(other NodeGroupSpec) bool { return strings.EqualFold(other.ID, d.ID) })
		if repeated && (earlier.Min != d.Min || earlier.Max != d.Max) {
			return s, fmt.Errorf("--nodes=%s: %s is already given with other bounds", flag, d.ID)
		}
		if repeated && earlier.Policy != d.Policy {
			return s, fmt.Errorf("--nodes=%s: %s is already given with another policy", flag, d.ID)
		}
		if !repeated {
			s.Specs = append(s.Specs, d)
		}
	}
	for _, flag := range opts.AutoDiscovery {
		s.Discovery = cmp.Or(s.Discovery, &Discovery{})
		if err := s.Discovery.add(flag); err != nil {
			return s, fmt.Errorf("--node-group-auto-discovery=%s: %w; the form is label:KEY=VALUE[,KEY=VALUE...][,min=N][,max=N]", flag, err)
		}
	}
	return s, nil
}

func parseSpec(flag string) (d NodeGroupSpec, err error) {
	parts := strings.SplitN(flag, ":", 5)
	if len(parts) < 3 {
		return d, errors.New("it must have three parts, or more")
	}
	if len(parts) > 3 {
		if d.Policy = strings.TrimSpace(parts[2]); d.Policy != Delete && d.Policy != Deallocate {
			return d, fmt.Errorf("POLICY is %q, but must be %s or %s", parts[2], Delete, Deallocate)
		}
		parts = slices.Delete(parts, 2, 3)
	}
	if d.Min, err = parseBound("MIN", parts[0]); err != nil {
		return d, err
	}
	if d.Max, err = parseBound("MAX", parts[1]); err != nil {
		return d, err
	}
	d.ID = strings.TrimSpace(parts[2])
	name, size, hasSize := strings.Cut(d.ID, "/")
	d.Name, d.VMSize = name, size
	switch {
	case d.Max < d.Min:
		return d, errors.New("MAX is below MIN")
	case name == "" || hasSize && size == "" || strings.ContainsAny(name+size, "/ \t,"):
		return d, fmt.Errorf("%q is not the name of a node group", d.ID)
	case d.Policy == Deallocate && hasSize:
		return d, errors.New("only a scale set can have the policy Deallocate")
	}
	return d, d.parseTemplate(lo.NthOrEmpty(parts, 3))
}

// parseTemplate reads LABELS[|TAINTS].
func (d *NodeGroupSpec) parseTemplate(text string) error {
	labels, taints, _ := strings.Cut(text, "|")
	if strings.TrimSpace(labels) != "" && json.Unmarshal([]byte(labels), &d.Labels) != nil {
		return errors.New(`LABELS must be a JSON object of texts, such as {"role":"web"}`)
	}
	for _, key := range slices.Sorted(maps.Keys(d.Labels)) {
		if err := nodetemplate.CheckLabel(key, d.Labels[key]); err != nil {
			return err
		}
	}
	for _, text := range strings.FieldsFunc(taints, func(r rune) bool { return r == ',' || r == ' ' }) {
		taint, err := nodetemplate.ParseTaint(text)
		if err != nil {
			return err
		}
		d.Taints = append(d.Taints, taint)
	}
	return nil
}

func parseBound(name, text string) (int, error) {
	bound, err := strconv.ParseInt(strings.TrimSpace(text), 10, 32)
	if err != nil || bound < 0 {
		return 0, fmt.Errorf("%s is %q, not a whole number of 0 or more", name, text)
	}
	return int(bound), nil
}

func (d *Discovery) add(flag string) error {
	kind, pairs, _ := strings.Cut(flag, ":")
	if strings.TrimSpace(kind) != "label" || strings.Count(flag, ":") != 1 {
		return errors.New("it must start with label: and have no other colon")
	}
	tagsBefore := len(d.tags)
	for pair := range strings.SplitSeq(pairs, ",") {
		key, value, _ := strings.Cut(pair, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if key == "" || value == "" || strings.Contains(value, "=") {
			return fmt.Errorf("%q is not KEY=VALUE", pair)
		}
		if key = strings.ToLower(key); key != "min" && key != "max" {
			d.tags = append(d.tags, [2]string{key, value})
			continue
		}
		bound, err := parseBound(key, value)
		switch {
		case err != nil:
			return err
		case key == "min" && (d.min == nil || bound > *d.min):
			d.min = &bound
		case key == "max" && (d.max == nil || bound < *d.max):
			d.max = &bound
		}
	}
	if d.min != nil && d.max != nil && *d.max < *d.min {
		return errors.New("max is below min")
	}
	d.matchesNothing = d.matchesNothing || len(d.tags) == tagsBefore
	return nil
}

// Matches reports whether a scale set or pool with these tags is selected.
func (d *Discovery) Matches(t arm.Tags) bool {
	for _, pair := range d.tags {
		if value, _ := t.Get(pair[0]); value != pair[1] {
			return false
		}
	}
	if d.everyBounded {
		_, hasMin := t.Get("min")
		_, hasMax := t.Get("max")
		return hasMin && hasMax
	}
	return !d.matchesNothing
}

// Bounds reads the min and max tags of something that matches.
func (d *Discovery) Bounds(t arm.Tags) (low, high int, err error) {
	bound := func(name string, fallback *int) (int, error) {
		if text, tagged := t.Get(name); tagged {
			return parseBound("tag "+name, text)
		}
		if fallback == nil {
			return 0, fmt.Errorf("it has no tag %s, and --node-group-auto-discovery has no %[1]s=", name)
		}
		return *fallback, nil
	}
	if low, err = bound("min", d.min); err != nil {
		return 0, 0, err
	}
	if high, err = bound("max", d.max); err == nil && high < low {
		err = fmt.Errorf("max %d is below min %d", high, low)
	}
	return low, high, err
}
