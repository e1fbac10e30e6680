package azure_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/test/armsim"
)

// inVMLists applies the change only to pages that hold VMs.
func inVMLists(change func(string) string) func(string) string {
	return func(body string) string {
		if strings.Contains(body, `"vmId"`) {
			return change(body)
		}
		return body
	}
}

func TestAVMsCreationTimeIsReadInEachOfAzuresForms(t *testing.T) {
	noon := time.Date(1999, 5, 6, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Time{
		"1999-05-06T12:00:00Z": noon, "1999-05-06T14:00:00.0000000+02:00": noon, "1999-05-06T12:00:00": noon, "1999-05-06 12:00:00": noon, "noon": {},
	} {
		simulate(t, func(r *rig) {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 4})
			r.rewrite = inVMLists(func(body string) string {
				return "\ufeff" + regexp.MustCompile(`"timeCreated":"[^"]*"`).ReplaceAllString(body, `"timeCreated":"`+text+`"`)
			})
			r.start("0:9:a")
			require.Len(r, r.group("a").Instances, 4)
			require.Equal(r, want, r.group("a").Instances[3].Created, text)
		})
	}
}

func TestADamagedPageOfVMsIsNotAnEmptyOne(t *testing.T) {
	for name, damage := range map[string]func(string) string{
		"empty": func(string) string { return "" },
		"cut":   func(body string) string { return body[:len(body)/2] },
		"HTML":  func(string) string { return "<html>Sign in</html>" },
	} {
		simulate(t, func(r *rig) {
			r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 4})
			r.start("0:9:a")
			r.rewrite = inVMLists(damage)
			r.run(8 * time.Minute)
			require.Equal(r, cloud.Unreachable, classOf(r.group("a").Err), name)
			require.Len(r, r.group("a").Instances, 4, name)
		})
	}
}

func TestEveryAnswerMayBeginWithAByteOrderMark(t *testing.T) {
	simulate(t, func(r *rig) {
		r.sim.AddScaleSet(armsim.ScaleSet{Name: "a", Size: d2, Capacity: 4})
		r.sim.AddPool(twoSizes())
		r.rewrite = func(body string) string { return "\ufeff" + body }
		r.start("0:9:a", "0:9:"+small)
		for id, size := range map[string]int{"a": 4, small: 2} {
			require.Nil(r, r.group(id).Err, id)
			require.Nil(r, r.group(id).Template.SizeErr, id)
			r.mustIncrease(id, 2)
			r.run(2 * time.Minute)
			r.mustDelete(id, 1)
			r.run(2 * time.Minute)
			require.Nil(r, r.group(id).IncreaseFailure, id)
			require.Len(r, r.ids(id, cloud.Running), size+1, id)
		}
	})
}
