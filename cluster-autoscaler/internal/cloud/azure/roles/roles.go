// Package roles asks Azure which writes our identity's roles allow, since a write cannot be tried.
package roles

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/cloud/azure/config"
)

// Client lists the caller's permissions.
type Client struct {
	arm        *arm.Client
	apiVersion string
}

// New returns a client for the identity of the settings. transport and credential may be nil.
func New(settings *config.Config, transport policy.Transporter, credential azcore.TokenCredential) (_ *Client, err error) {
	if credential == nil {
		if credential, err = settings.NewCredential(transport); err != nil {
			return nil, err
		}
	}
	client := &Client{apiVersion: "2022-04-01"}
	if settings.OldAPIs {
		client.apiVersion = "2015-07-01"
	}
	client.arm, err = arm.NewClient("tideline", "v1.0.0", credential, &arm.ClientOptions{
		DisableRPRegistration: true, ClientOptions: policy.ClientOptions{Cloud: settings.Cloud, Transport: transport, Retry: policy.RetryOptions{MaxRetries: -1}},
	})
	return client, err
}

// MissingWrites returns the actions that scaling the node group takes, and that no role on it allows.
func (c *Client) MissingWrites(ctx context.Context, group cloud.NodeGroup, scalesDown bool) ([]string, error) {
	roles, err := c.list(ctx, group.AzureID)
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return nil, fmt.Errorf("listing the permissions failed with %d %s", refusal.StatusCode, refusal.ErrorCode)
	} else if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(writesOf(group, scalesDown), roles.allow), nil
}

func writesOf(group cloud.NodeGroup, scalesDown bool) []string {
	resource, remove := "Microsoft.Compute/virtualMachineScaleSets/", "delete/action"
	if group.Kind == cloud.VMsPool {
		resource, remove = "Microsoft.ContainerService/managedClusters/agentPools/", "deleteMachines/action"
	}
	writes := []string{resource + "write"}
	if group.Deallocates {
		writes = append(writes, resource+"start/action")
	}
	if scalesDown {
		writes = append(writes, resource+remove)
	}
	if scalesDown && group.Deallocates {
		writes = append(writes, resource+"deallocate/action")
	}
	return writes
}

type role struct{ Actions, NotActions []string }

type assigned []role

// allow follows Azure: NotActions take away only from their own role.
func (r assigned) allow(action string) bool {
	// In a pattern, * also stands for slashes.
	flat := func(text string) string { return strings.ReplaceAll(strings.ToLower(text), "/", ":") }
	matches := func(pattern string) bool {
		matched, _ := path.Match(flat(pattern), flat(action))
		return matched
	}
	return slices.ContainsFunc(r, func(r role) bool {
		return slices.ContainsFunc(r.Actions, matches) && !slices.ContainsFunc(r.NotActions, matches)
	})
}

func (c *Client) list(ctx context.Context, scope string) (all assigned, err error) {
	for url := runtime.JoinPaths(c.arm.Endpoint(), scope, "providers/Microsoft.Authorization/permissions") + "?api-version=" + c.apiVersion; url != ""; {
		request, err := runtime.NewRequest(ctx, http.MethodGet, url)
		if err != nil {
			return nil, err
		}
		response, err := c.arm.Pipeline().Do(request)
		if err != nil {
			return nil, err
		} else if response.StatusCode != http.StatusOK {
			return nil, runtime.NewResponseError(response)
		}
		var page struct {
			Value    assigned
			NextLink string
		}
		if err := runtime.UnmarshalAsJSON(response, &page); err != nil {
			return nil, err
		}
		all, url = append(all, page.Value...), page.NextLink
	}
	return all, nil
}
