package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	azarm "github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v8"
	"github.com/samber/lo"
	"golang.org/x/time/rate"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/version"
)

type (
	scaleSet  = armcompute.VirtualMachineScaleSet
	agentPool = armcontainerservice.AgentPool
)

const subscriptionURL = "http://169.254.169.254/metadata/instance/compute/subscriptionId?api-version=2021-02-01&format=text"

// client makes every ARM call. It never retries and never sleeps: a write must not be repeated
// blindly, and a failed read is repeated by a later refresh.
type client struct {
	cfg     *Config
	deps    Deps
	metrics *metrics
	pacer   pacer
	sdk     atomic.Pointer[sdkClients]
}

type sdkClients struct {
	sets      *armcompute.VirtualMachineScaleSetsClient
	instances *armcompute.VirtualMachineScaleSetVMsClient
	vms       *armcompute.VirtualMachinesClient
	skus      *armcompute.ResourceSKUsClient
	pools     *armcontainerservice.AgentPoolsClient
}

func newClient(cfg *Config, deps Deps) (c *client, err error) {
	if deps.Credential == nil {
		if deps.Credential, err = cfg.newCredential(deps.Transport); err != nil {
			return nil, fmt.Errorf("set up the %s: %w", cfg.identity, err)
		}
	}
	return &client{cfg: cfg, deps: deps, metrics: newMetrics(deps.Registerer), pacer: pacer{cfg: cfg, holds: map[holdKey]hold{}, limiters: map[call]*rate.Limiter{}}}, nil
}

func (c *client) options(base baseURL, oldAPIVersion string) *azarm.ClientOptions {
	agent := "cluster-autoscaler" + c.cfg.userAgentSuffix + "/v" + strings.TrimPrefix(version.Version, "v")
	manager := c.cfg.cloud.Services[azcloud.ResourceManager]
	opts := &azarm.ClientOptions{DisableRPRegistration: true, ClientOptions: policy.ClientOptions{
		Cloud:            cloudAt(cmp.Or(string(base), manager.Endpoint), c.cfg.cloud.ActiveDirectoryAuthorityHost, manager.Audience),
		Transport:        c.deps.Transport,
		Retry:            policy.RetryOptions{MaxRetries: -1},
		PerRetryPolicies: []policy.Policy{fence{c.deps.MayWrite}, vmReader{}, observer{c.metrics, agent}},

		InsecureAllowCredentialWithHTTP: strings.HasPrefix(string(base), "http:"),
	}}
	if c.cfg.oldAPIs() {
		opts.APIVersion = oldAPIVersion
	}
	return opts
}

// connect builds the SDK's clients on first use, since the subscription may need a look-up.
func (c *client) connect(ctx context.Context) (*sdkClients, error) {
	if sdk := c.sdk.Load(); sdk != nil {
		return sdk, nil
	}
	subscription := c.cfg.subscription
	if subscription == "" {
		var err error
		if subscription, err = c.ownSubscription(ctx); err != nil {
			return nil, errorf(cloud.Unreachable, "ARM_SUBSCRIPTION_ID is not set, and the instance metadata service did not give it: %v", err)
		}
	}
	compute, credential, base := cmp.Or(c.cfg.hostedSubscription, subscription), c.deps.Credential, c.cfg.computeURL
	var sdk sdkClients
	var errs [5]error
	sdk.sets, errs[0] = armcompute.NewVirtualMachineScaleSetsClient(compute, credential, c.options(base, "2019-07-01"))
	sdk.instances, errs[1] = armcompute.NewVirtualMachineScaleSetVMsClient(compute, credential, c.options(base, "2019-07-01"))
	sdk.vms, errs[2] = armcompute.NewVirtualMachinesClient(compute, credential, c.options(base, "2017-12-01"))
	sdk.skus, errs[3] = armcompute.NewResourceSKUsClient(compute, credential, c.options(base, ""))
	sdk.pools, errs[4] = armcontainerservice.NewAgentPoolsClient(subscription, credential, c.options(c.cfg.poolsURL, ""))
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, errorf(cloud.Invalid, "set up the Azure clients: %v", err)
	}
	c.sdk.Store(&sdk)
	return &sdk, nil
}

func (c *client) ownSubscription(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, subscriptionURL, nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Metadata", "true")
	transport := c.deps.Transport
	if transport == nil {
		// The service refuses requests that came through a proxy.
		transport = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	}
	answer, err := transport.Do(req)
	if err != nil {
		return "", err
	}
	defer func() { _ = answer.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(answer.Body, 64))
	if err == nil && (answer.StatusCode != http.StatusOK || len(body) == 0) {
		err = fmt.Errorf("HTTP status %d", answer.StatusCode)
	}
	return strings.TrimSpace(string(body)), err
}

// do makes one call on one resource, unless it is held back, and classifies its error.
func (c *client) do(ctx context.Context, kind call, resource string, send func(context.Context, *sdkClients) error) *cloud.Error {
	resource = strings.ToLower(resource)
	if refusal := c.pacer.admit(kind, resource, c.deps.Clock.Now()); refusal != nil {
		c.metrics.heldBack.WithLabelValues(kind.name).Inc()
		return refusal
	}
	sdk, err := c.connect(ctx)
	if err == nil {
		err = send(context.WithValue(ctx, callKey{}, kind), sdk)
	}
	if err == nil {
		return nil
	}
	now := c.deps.Clock.Now()
	failure := classify(err, now)
	if c.cfg.clientSecret != "" && c.cfg.identity == clientSecret {
		failure.Message = strings.ReplaceAll(failure.Message, string(c.cfg.clientSecret), "<hidden>")
	}
	if failure.RetryAfter > 0 {
		c.pacer.remember(kind, resource, failure, now)
	}
	return failure
}

// errNoDocument is a 200 with an empty body, which the SDK takes for a document with no fields.
var errNoDocument = errors.New("the reply is empty")

// list reads all pages or none: part of a list would pass for the whole.
func list[Page, Item any](ctx context.Context, c *client, kind call, resource string, open func(*sdkClients) *runtime.Pager[Page], items func(Page) []*Item) ([]*Item, *cloud.Error) {
	var all []*Item
	err := c.do(ctx, kind, resource, func(ctx context.Context, sdk *sdkClients) error {
		for pager := open(sdk); pager.More(); {
			page, err := pager.NextPage(ctx)
			if err != nil {
				return err
			}
			if items(page) == nil {
				return errNoDocument
			}
			all = append(all, lo.Compact(items(page))...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

func (c *client) listedGroup() string { return cmp.Or(c.cfg.hostedResourceGroup, c.cfg.resourceGroup) }

func (c *client) scaleSets(ctx context.Context) ([]*scaleSet, *cloud.Error) {
	type page = armcompute.VirtualMachineScaleSetsClientListResponse
	return list(ctx, c, listScaleSets, "",
		func(sdk *sdkClients) *runtime.Pager[page] { return sdk.sets.NewListPager(c.listedGroup(), nil) },
		func(p page) []*scaleSet { return p.Value })
}

func (c *client) scaleSet(ctx context.Context, name string) (set *scaleSet, failure *cloud.Error) {
	failure = c.do(ctx, getScaleSet, name, func(ctx context.Context, sdk *sdkClients) error {
		answer, err := sdk.sets.Get(ctx, c.cfg.resourceGroup, name, nil)
		set = &answer.VirtualMachineScaleSet
		return cmp.Or(err, lo.Ternary(set.Name == nil, errNoDocument, nil))
	})
	return set, failure
}

func (c *client) instances(ctx context.Context, set string) ([]*listedVM, *cloud.Error) {
	type page = armcompute.VirtualMachineScaleSetVMsClientListResponse
	opts := &armcompute.VirtualMachineScaleSetVMsClientListOptions{Expand: new("instanceView")}
	return listOfVMs(ctx, c, listInstances, set, func(sdk *sdkClients) *runtime.Pager[page] {
		return sdk.instances.NewListPager(c.cfg.resourceGroup, set, opts)
	})
}

// vms lists the VMs of one Flexible scale set, with their instance views, or else all VMs of
// the resource group, which Azure gives only without them.
func (c *client) vms(ctx context.Context, flexibleSetID string) ([]*listedVM, *cloud.Error) {
	type page = armcompute.VirtualMachinesClientListResponse
	group, opts := c.listedGroup(), &armcompute.VirtualMachinesClientListOptions{}
	if flexibleSetID != "" {
		group = c.cfg.resourceGroup
		opts.Filter = new("'virtualMachineScaleSet/id' eq '" + flexibleSetID + "'")
		opts.Expand = new(armcompute.ExpandTypeForListVMsInstanceView)
	}
	return listOfVMs(ctx, c, listVMs, "", func(sdk *sdkClients) *runtime.Pager[page] { return sdk.vms.NewListPager(group, opts) })
}

func (c *client) agentPools(ctx context.Context) ([]*agentPool, *cloud.Error) {
	type page = armcontainerservice.AgentPoolsClientListResponse
	return list(ctx, c, listPools, "",
		func(sdk *sdkClients) *runtime.Pager[page] {
			return sdk.pools.NewListPager(c.cfg.clusterResourceGroup, c.cfg.clusterName, nil)
		},
		func(p page) []*agentPool { return p.Value })
}

func (c *client) agentPool(ctx context.Context, name string) (pool *agentPool, failure *cloud.Error) {
	failure = c.do(ctx, getPool, name, func(ctx context.Context, sdk *sdkClients) error {
		answer, err := sdk.pools.Get(ctx, c.cfg.clusterResourceGroup, c.cfg.clusterName, name, nil)
		pool = &answer.AgentPool
		return cmp.Or(err, lo.Ternary(pool.Name == nil, errNoDocument, nil))
	})
	return pool, failure
}

func (c *client) skus(ctx context.Context, location string) ([]SKU, *cloud.Error) {
	type page = armcompute.ResourceSKUsClientListResponse
	opts := &armcompute.ResourceSKUsClientListOptions{Filter: new("location eq '" + location + "'")}
	entries, err := list(ctx, c, listSKUs, "",
		func(sdk *sdkClients) *runtime.Pager[page] { return sdk.skus.NewListPager(opts) },
		func(p page) []*armcompute.ResourceSKU { return p.Value })
	if err != nil {
		return nil, err
	}
	skus := skusOf(entries)
	if len(skus) == 0 {
		return nil, errorf(cloud.NotFound, "Azure lists no VM size in location %q", location)
	}
	return skus, nil
}
