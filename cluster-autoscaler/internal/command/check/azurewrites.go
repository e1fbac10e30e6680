package check

import (
	"context"
	"maps"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/roles"
	"tideline.internal/cluster-autoscaler/internal/report/render"
)

func checkAzureWrites(ctx context.Context, f *findings, settings *config.Config, groups []cloud.NodeGroup, scalesDown bool) {
	groups = lo.Filter(groups, func(group cloud.NodeGroup, _ int) bool { return group.Err == nil })
	if len(groups) == 0 {
		return
	}
	client, err := roles.New(settings, nil, nil)
	missing := make([][]string, len(groups))
	if err == nil {
		var calls errgroup.Group
		calls.SetLimit(8)
		for i, group := range groups {
			calls.Go(func() (err error) {
				missing[i], err = client.MissingWrites(ctx, group, scalesDown)
				return err
			})
		}
		err = calls.Wait()
	}
	lacking := map[string][]string{}
	for i, actions := range missing {
		for _, action := range actions {
			lacking[action] = append(lacking[action], groups[i].ID)
		}
	}
	for _, action := range slices.Sorted(maps.Keys(lacking)) {
		f.problem("no Azure permission %s on group %s", action, render.Some(lacking[action]))
	}
	if err != nil {
		f.note("Azure's write permissions were not checked, which takes Microsoft.Authorization/permissions/read: %v", err)
	} else if len(lacking) == 0 {
		f.ok("Azure allows the writes to %d node %s", len(groups), lo.Ternary(len(groups) == 1, "group", "groups"))
	}
}
