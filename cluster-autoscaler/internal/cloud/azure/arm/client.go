// Package arm calls Azure Resource Manager. It paces, counts and fences the requests, polls
// operations, classifies errors, and knows how ARM spells tags, IDs and times.
package arm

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

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azarm "github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/samber/lo"
	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources"

	"tideline.internal/cluster-autoscaler/internal/cloud"
	"tideline.internal/cluster-autoscaler/internal/version"
)

const subscriptionURL = "http://169.254.169.254/metadata/instance/compute/subscriptionId?api-version=2021-02-01&format=text"

// Options say where a client finds the cluster, and how it may call.
type Options struct {
	Cloud azcloud.Configuration
	// Subscription is looked up if it is empty.
	Subscription, ResourceGroup             string
	ClusterName, ClusterResourceGroup       string
	HostedSubscription, HostedResourceGroup string
	PoolsURL, ComputeURL, UserAgentSuffix   string
	// OldAPIs selects the API versions that Azure Stack Hub serves.
	OldAPIs                                   bool
	RateLimit, ScaleSetRateLimit, VMRateLimit RateLimit
	// Secret is kept out of error texts.
	Secret string

	Clock      clock.Clock
	Transport  policy.Transporter
	Credential azcore.TokenCredential
	MayWrite   func() error
}

// ListedResourceGroup is the resource group whose scale sets and VMs are listed.
func (o *Options) ListedResourceGroup() string { return cmp.Or(o.HostedResourceGroup, o.ResourceGroup) }

// CloudAt describes a cloud by its endpoints.
func CloudAt(manager, login, audience string) azcloud.Configuration {
	return azcloud.Configuration{
		ActiveDirectoryAuthorityHost: login,
		Services:                     map[azcloud.ServiceName]azcloud.ServiceConfiguration{azcloud.ResourceManager: {Endpoint: manager, Audience: audience}},
	}
}

// Client makes every ARM call. It never retries and never sleeps: a write must not be repeated
// blindly, and a failed read is repeated by a later refresh.
type Client struct {
	Options
	metrics *metrics
	pacer   pacer
	sdk     atomic.Pointer[SDK]
	// found is the cluster that FindCluster has found.
	found atomic.Pointer[Cluster]
}

// SDK holds the SDK's clients, which are for use inside Do, List and Begin.
type SDK struct {
	ScaleSets *armcompute.VirtualMachineScaleSetsClient
	Instances *armcompute.VirtualMachineScaleSetVMsClient
	VMs       *armcompute.VirtualMachinesClient
	SKUs      *armcompute.ResourceSKUsClient
	Pools     *armcontainerservice.AgentPoolsClient
	usages    *armcompute.UsageClient
	groups    *armresources.ResourceGroupsClient
}

// NewClient returns a client that has not called Azure yet. registerer may be nil.
func NewClient(opts Options, registerer prometheus.Registerer) *Client {
	return &Client{Options: opts, metrics: newMetrics(registerer), pacer: pacer{opts: &opts, holds: map[holdKey]hold{}, limiters: map[Call]*rate.Limiter{}}}
}

func (c *Client) options(base, oldAPIVersion string) *azarm.ClientOptions {
	agent := "cluster-autoscaler" + c.UserAgentSuffix + "/v" + strings.TrimPrefix(version.Version, "v")
	manager := c.Cloud.Services[azcloud.ResourceManager]
	opts := &azarm.ClientOptions{DisableRPRegistration: true, ClientOptions: policy.ClientOptions{
		Cloud:            CloudAt(cmp.Or(base, manager.Endpoint), c.Cloud.ActiveDirectoryAuthorityHost, manager.Audience),
		Transport:        c.Transport,
		Retry:            policy.RetryOptions{MaxRetries: -1},
		PerRetryPolicies: []policy.Policy{fence{c.MayWrite}, vmReader{}, bomTrimmer{}, observer{c.metrics, agent}},

		InsecureAllowCredentialWithHTTP: strings.HasPrefix(base, "http:"),
	}}
	if c.OldAPIs {
		opts.APIVersion = oldAPIVersion
	}
	return opts
}

// connect builds the SDK's clients on first use, since the subscription may need a look-up.
func (c *Client) connect(ctx context.Context) (*SDK, error) {
	if sdk := c.sdk.Load(); sdk != nil {
		return sdk, nil
	}
	subscription := c.Subscription
	if subscription == "" {
		var err error
		if subscription, err = c.ownSubscription(ctx); err != nil {
			return nil, Errorf(cloud.Unreachable, "ARM_SUBSCRIPTION_ID is not set, and the instance metadata service did not give it: %v", err)
		}
	}
	compute, credential, base := cmp.Or(c.HostedSubscription, subscription), c.Credential, c.ComputeURL
	var sdk SDK
	var errs [7]error
	sdk.ScaleSets, errs[0] = armcompute.NewVirtualMachineScaleSetsClient(compute, credential, c.options(base, "2019-07-01"))
	sdk.Instances, errs[1] = armcompute.NewVirtualMachineScaleSetVMsClient(compute, credential, c.options(base, "2019-07-01"))
	sdk.VMs, errs[2] = armcompute.NewVirtualMachinesClient(compute, credential, c.options(base, "2017-12-01"))
	sdk.SKUs, errs[3] = armcompute.NewResourceSKUsClient(compute, credential, c.options(base, ""))
	sdk.Pools, errs[4] = armcontainerservice.NewAgentPoolsClient(subscription, credential, c.options(c.PoolsURL, ""))
	sdk.groups, errs[5] = armresources.NewResourceGroupsClient(subscription, credential, c.options("", ""))
	sdk.usages, errs[6] = armcompute.NewUsageClient(compute, credential, c.options(base, "2017-12-01"))
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, Errorf(cloud.Invalid, "set up the Azure clients: %v", err)
	}
	c.sdk.Store(&sdk)
	return &sdk, nil
}

func (c *Client) ownSubscription(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, subscriptionURL, nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("Metadata", "true")
	transport := c.Transport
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

// Do makes one call on one resource, unless it is held back, and classifies its error.
func (c *Client) Do(ctx context.Context, kind Call, resource string, send func(context.Context, *SDK) error) *cloud.Error {
	resource = strings.ToLower(resource)
	if refusal := c.pacer.admit(kind, resource, c.Clock.Now()); refusal != nil {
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
	now := c.Clock.Now()
	failure, bucket := classify(err, now)
	if c.Secret != "" {
		failure.Message = strings.ReplaceAll(failure.Message, c.Secret, "<hidden>")
	}
	if failure.RetryAfter > 0 {
		c.pacer.remember(kind, resource, bucket, failure, now)
	}
	return failure
}

// ErrEmptyReply is a 200 with an empty body, which the SDK takes for a document with no fields.
var ErrEmptyReply = errors.New("the reply is empty")

// List reads all pages or none: part of a list would pass for the whole.
func List[Page, Item any](ctx context.Context, c *Client, kind Call, resource string, open func(*SDK) *runtime.Pager[Page], items func(Page) []*Item) ([]*Item, *cloud.Error) {
	var all []*Item
	err := c.Do(ctx, kind, resource, func(ctx context.Context, sdk *SDK) error {
		for pager := open(sdk); pager.More(); {
			page, err := pager.NextPage(ctx)
			if err != nil {
				return err
			}
			if items(page) == nil {
				return ErrEmptyReply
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
