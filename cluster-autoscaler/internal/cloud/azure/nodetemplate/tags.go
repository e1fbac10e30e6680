package nodetemplate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/samber/lo"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

// Tag names cannot hold a slash. Upstream decodes resource names differently from the other
// keys, and existing tags rely on that.
var (
	decodeKey      = strings.NewReplacer("_", "/", "~2", "_")
	decodeResource = strings.NewReplacer("_", "/", "~2", "/")
)

// templateTags are what a node group's node-template tags declare.
type templateTags struct {
	labels       map[string]string
	taints       []corev1.Taint
	resources    corev1.ResourceList
	localStorage map[string]string
	overrides    cloud.Overrides
	devices      []resourcev1.ResourceSliceSpec
}

// parseTags reads the node-template tags. One that cannot be read is skipped, with a warning.
func parseTags(t arm.Tags, gpus int, warn func(string)) templateTags {
	p := templateTags{labels: map[string]string{}, resources: corev1.ResourceList{}}
	for _, name := range slices.Sorted(maps.Keys(t)) {
		if !arm.HasPrefixFold(name, cloud.TemplateTagPrefix) {
			continue
		}
		kind, key, _ := strings.Cut(name[len(cloud.TemplateTagPrefix):], "_")
		if err := p.add(strings.ToLower(kind), key, strings.TrimSpace(t[name]), gpus); err != nil {
			warn(fmt.Sprintf("tag %s=%q is skipped: %v", name, t[name], err))
		}
	}
	return p
}

func (p *templateTags) add(kind, key, text string, gpus int) error {
	switch kind {
	case "label":
		key = decodeKey.Replace(key)
		if err := CheckLabel(key, text); err != nil {
			return err
		}
		p.labels[key] = text
	case "taint":
		taint, err := ParseTaint(decodeKey.Replace(key) + "=" + text)
		if err != nil {
			return err
		}
		p.taints = append(p.taints, taint)
	case "resources":
		return p.addResource(decodeResource.Replace(key), text)
	case "dra":
		spec, err := parseDevices(strings.ToLower(key), text, gpus)
		if err != nil {
			return err
		}
		p.devices = append(p.devices, spec)
	case "price":
		// TaggedPrice reads it.
	case "autoscaling-options":
		return p.addOverride(strings.ToLower(key), strings.ToLower(text))
	default:
		return errors.New("label_, taint_, resources_, dra_, price or autoscaling-options_ must follow the prefix")
	}
	return nil
}

func (p *templateTags) addResource(name, text string) error {
	if strings.HasPrefix(name, "capacity.") {
		p.localStorage = lo.Assign(p.localStorage, map[string]string{name: text})
		return nil
	}
	quantity, valid := parseQuantity(text)
	if !valid || name == "" {
		return errors.New("it must name a resource and give a quantity, such as 4 or 16Gi")
	}
	p.resources[corev1.ResourceName(name)] = quantity
	return nil
}

func parseQuantity(text string) (quantity resource.Quantity, valid bool) {
	// A long exponent would take the parser minutes.
	if _, exponent, _ := strings.Cut(strings.ToLower(text), "e"); len(exponent) > 3 {
		return quantity, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil && quantity.Sign() >= 0
}

func (p *templateTags) addOverride(option, text string) error {
	shares := map[string]**float64{
		"scaledownutilizationthreshold":    &p.overrides.UtilizationThreshold,
		"scaledowngpuutilizationthreshold": &p.overrides.GPUUtilizationThreshold,
	}
	times := map[string]**time.Duration{
		"scaledownunneededtime": &p.overrides.UnneededTime,
		"scaledownunreadytime":  &p.overrides.UnreadyTime,
	}
	switch {
	case shares[option] != nil:
		if share, err := strconv.ParseFloat(text, 64); err == nil && share >= 0 && share <= 1 {
			*shares[option] = &share
			return nil
		}
		return errors.New("it must be a number from 0 to 1")
	case times[option] != nil:
		if duration, err := time.ParseDuration(text); err == nil && duration >= 0 {
			*times[option] = &duration
			return nil
		}
		return errors.New("it must be a duration, such as 10m")
	}
	return errors.New("there is no such option")
}

// ParseTaint reads KEY=VALUE:EFFECT or KEY:EFFECT.
func ParseTaint(text string) (corev1.Taint, error) {
	pair, effect, _ := strings.Cut(text, ":")
	key, val, _ := strings.Cut(pair, "=")
	for _, known := range []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule} {
		if strings.EqualFold(effect, string(known)) && CheckLabel(key, val) == nil {
			return corev1.Taint{Key: key, Value: val, Effect: known}, nil
		}
	}
	return corev1.Taint{}, fmt.Errorf("%s is not KEY=VALUE:EFFECT, with an effect of NoSchedule, NoExecute or PreferNoSchedule", text)
}

// CheckLabel says what is wrong with a label, if anything.
func CheckLabel(key, text string) error {
	if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(text)) > 0 {
		return fmt.Errorf("%s=%s is not a valid label", key, text)
	}
	return nil
}
