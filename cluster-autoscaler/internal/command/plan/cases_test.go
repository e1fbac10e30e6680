package plan

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"tideline.internal/cluster-autoscaler/internal/options"
)

// savedCase is a case.json. Its folder also holds the cluster.yaml and azure.json to plan on.
type savedCase struct {
	What  string   `json:"what"`
	Flags []string `json:"flags"`
	// Since is the Kubernetes minor from which the scheduler has the feature. Before it, the decision must differ.
	Since int `json:"since"`
	// Want is the right decision. A key that is absent is not checked.
	Want struct {
		ScaleUp  map[string]int `json:"scaleUp"`
		Unneeded []string       `json:"unneeded"`
	} `json:"want"`
}

func TestSavedCases(t *testing.T) {
	folders, err := os.ReadDir("testdata/cases")
	require.NoError(t, err)
	require.NotEmpty(t, folders)
	for _, folder := range folders {
		t.Run(folder.Name(), func(t *testing.T) {
			t.Chdir(filepath.Join("testdata/cases", folder.Name()))
			file, err := os.Open("case.json")
			require.NoError(t, err)
			defer file.Close()
			var c savedCase
			decoder := json.NewDecoder(file)
			decoder.DisallowUnknownFields()
			require.NoError(t, decoder.Decode(&c))
			require.True(t, c.Want.ScaleUp != nil || c.Want.Unneeded != nil, "the case wants nothing")

			plan, _ := planned(t, append(c.Flags, "--cluster=cluster.yaml", "--azure=azure.json", "--azure=../../skus.json")...)
			require.Empty(t, plan.Panics)
			if options.KubernetesMinor < c.Since {
				require.NotEqual(t, c.Want.ScaleUp, increases(plan), c.What)
				return
			}
			if c.Want.ScaleUp != nil {
				require.Equal(t, c.Want.ScaleUp, increases(plan), c.What)
			}
			if c.Want.Unneeded != nil {
				require.ElementsMatch(t, c.Want.Unneeded, plan.UnneededNodes, c.What)
			}
		})
	}
}
