package config

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

// setting is one row of the table behind Load, LogSettings and docs/azure-settings.md.
type setting struct {
	// keys and variables are separated by spaces. Later ones win, and variables beat keys.
	keys, variables string
	// into points at the field, whose type says how to read the text.
	into      any
	byDefault string
	help      string
}

// Types that read or print differently from what they are made of.
type (
	secret  string
	baseURL string
	// seconds is whole seconds, where 0 means the default.
	seconds time.Duration
	// period is whole seconds or a duration.
	period time.Duration
	// ignored is accepted for upstream's sake and has no effect.
	ignored struct{ as any }
)

type section struct {
	title    string
	settings []setting
}

const (
	networkTenantKey  = "networkResourceTenantID"
	auxiliaryTokenKey = "auxiliaryTokenProvider"
	periodKey         = "getVmssSizeRefreshPeriod"
)

func (c *Config) sections() []section {
	const standardOnly = "It serves only availability sets, which are not supported"
	const networkOnly = "It serves network resources in another tenant, which Tideline does not call. The log warns of it"
	return []section{
		{"Scope", []setting{
			{"cloud", "ARM_CLOUD", &c.cloudName, "AzurePublicCloud", "The Azure cloud. The others are `AzureChinaCloud`, `AzureUSGovernmentCloud` and `AzureStackCloud`"},
			{"subscriptionId", "ARM_SUBSCRIPTION_ID", &c.Subscription, "", "The subscription of the nodes. If it is unset, Tideline asks the instance metadata service of the VM that it runs on"},
			{"resourceGroup", "ARM_RESOURCE_GROUP", &c.ResourceGroup, "", "The resource group that holds the scale sets and VMs, which on AKS is named `MC_...`. It is required"},
			{"location", "LOCATION", &c.Location, "", "The region whose VM sizes are read. If it is unset, the region of the scale sets or VMs is used"},
			{"vmType", "ARM_VM_TYPE", &c.vmType, "vmss", "`vmss` covers scale sets and VMs pools. `standard` is accepted only if `--nodes` names every node group as `POOL/SIZE` and there is no discovery, which could find a scale set"},
			{"clusterName", "CLUSTER_NAME", &c.ClusterName, "", "The name of the AKS cluster. VMs pools need it, and it makes the template nodes of AKS's scale sets more exact"},
			{"clusterResourceGroup", "ARM_CLUSTER_RESOURCE_GROUP", &c.ClusterResourceGroup, "", "The resource group that holds the AKS cluster itself"},
			{"", "AZURE_ENVIRONMENT_FILEPATH", &c.environmentFile, "", "The JSON file with the endpoints of `AzureStackCloud`"},
			{"disableAzureStackCloud", "", &c.currentAPIsOnStack, "false", "Use the current API versions on `AzureStackCloud` too, instead of the old ones"},
			{"armBaseURLForAPClient", "ARM_BASE_URL_FOR_AP_CLIENT", (*baseURL)(&c.PoolsURL), "", "Calls about agent pools go to this URL instead of the cloud's"},
			{"hostedResourceProxyURL", "HOSTED_RESOURCE_PROXY_URL", (*baseURL)(&c.ComputeURL), "", "Calls about scale sets, VMs and VM sizes go to this URL instead of the cloud's"},
			{"hostedSubscriptionID", "HOSTED_SUBSCRIPTION_ID", &c.HostedSubscription, "", "Calls about scale sets, VMs and VM sizes use this subscription instead"},
			{"hostedResourceGroup", "HOSTED_RESOURCE_GROUP", &c.HostedResourceGroup, "", "Scale sets and VMs are listed in this resource group instead"},
			{"", "AZURE_CLUSTER_AUTOSCALER_USER_AGENT_SUFFIX", &c.UserAgentSuffix, "", "This text follows `cluster-autoscaler` in the user agent"},
		}},
		{"Identity", []setting{
			{"tenantId", "ARM_TENANT_ID AZURE_TENANT_ID", &c.tenant, "", "The tenant of the application"},
			{"aadClientId", "ARM_CLIENT_ID AZURE_CLIENT_ID", &c.auth.AADClientID, "", "The client ID of the application or workload identity"},
			{"aadClientSecret", "ARM_CLIENT_SECRET AZURE_CLIENT_SECRET", (*secret)(&c.auth.AADClientSecret), "", "The client secret of the application"},
			{"aadClientCertPath", "ARM_CLIENT_CERT_PATH", &c.auth.AADClientCertPath, "", "The file that holds the client certificate with its key, as PEM or PKCS #12"},
			{"aadClientCertPassword", "ARM_CLIENT_CERT_PASSWORD", (*secret)(&c.auth.AADClientCertPassword), "", "The password of the certificate file"},
			{"useManagedIdentityExtension", "ARM_USE_MANAGED_IDENTITY_EXTENSION", &c.auth.UseManagedIdentityExtension, "false", "Use the VM's managed identity"},
			{"userAssignedIdentityID", "ARM_USER_ASSIGNED_IDENTITY_ID", &c.auth.UserAssignedIdentityID, "", "The client ID or resource ID of a user-assigned identity"},
			{"useFederatedWorkloadIdentityExtension useWorkloadIdentityExtension", "ARM_USE_FEDERATED_WORKLOAD_IDENTITY_EXTENSION ARM_USE_WORKLOAD_IDENTITY_EXTENSION",
				&c.auth.UseFederatedWorkloadIdentityExtension, "false", "Use workload identity"},
			{"aadFederatedTokenFile", "AZURE_FEDERATED_TOKEN_FILE", &c.auth.AADFederatedTokenFile, "", "The file that holds the projected service account token. Setting the variable selects workload identity"},
			{"authMethod", "", &c.authMethod, "principal", "Set it to `cli` to use the login of `az`"},
		}},
		{"Behaviour", []setting{
			{"vmssCacheTTLInSeconds vmssCacheTTL", "AZURE_VMSS_CACHE_TTL_IN_SECONDS AZURE_VMSS_CACHE_TTL", (*seconds)(&c.ListTTL), "60", "How often scale sets and agent pools are listed"},
			{"vmssVirtualMachinesCacheTTLInSeconds vmssVmsCacheTTL", "AZURE_VMSS_VMS_CACHE_TTL_IN_SECONDS AZURE_VMSS_VMS_CACHE_TTL",
				(*seconds)(&c.InstancesTTL), "300", "How often the VMs of an idle node group are listed"},
			{"vmssVmsCacheJitter", "AZURE_VMSS_VMS_CACHE_JITTER", (*seconds)(&c.InstancesJitter), "0", "Each list of VMs expires early by up to this much, at random"},
			{periodKey, "AZURE_GET_VMSS_SIZE_REFRESH_PERIOD", (*period)(&c.SpotPeriod), "",
				"How often each Spot node group's size is read. If it is unset or 0, `vmssCacheTTL` applies if that is set, and otherwise 30 s. An integer of 10^9 or more is read as nanoseconds"},
			{"enableVmssFlexNodes enableVmssFlex", "AZURE_ENABLE_VMSS_FLEX_NODES AZURE_ENABLE_VMSS_FLEX", &c.Flexible, "false", "Allow Flexible scale sets"},
			{"enableVMsAgentPool", "AZURE_ENABLE_VMS_AGENT_POOLS", &c.VMsPools, "false", "Allow AKS VMs pools"},
			{"enableForceDelete", "AZURE_ENABLE_FORCE_DELETE", &c.ForceDelete, "false", "Force the deletion of scale set VMs, where Azure allows it"},
			{"enableFastDeleteOnFailedProvisioning", "AZURE_ENABLE_FAST_DELETE_ON_FAILED_PROVISIONING", &c.FastDelete, "false",
				"Report every VM as failed whose provisioning failed and that is not powered on. A VM for which Azure had no capacity is always reported so"},
			{"enableDetailedCSEMessage", "AZURE_ENABLE_DETAILED_CSE_MESSAGE", &c.ExtensionErrors, "false", "Treat a VM whose `vmssCSE` extension failed as failed, with that message"},
			{"enableLabelPredictionsOnTemplate", "AZURE_ENABLE_LABEL_PREDICTIONS_ON_TEMPLATE", &c.PredictLabels, "true", "Give template nodes the labels that AKS adds"},
		}},
		{"Rate limits and backoff", append(rateLimitSettings(&c.RateLimit),
			setting{"cloudProviderBackoff", "ENABLE_BACKOFF", &c.Backoff.Enabled, "false",
				"Space out the retries of a failed read as below. Otherwise the wait doubles from 1 s to 16 s, and the `BACKOFF_` variables are not read"},
			setting{"cloudProviderBackoffRetries", "BACKOFF_RETRIES", &c.Backoff.Steps, "6", "After this many failures in a row, the wait stops growing"},
			setting{"cloudProviderBackoffDuration", "BACKOFF_DURATION", (*seconds)(&c.Backoff.First), "5", "How long to wait after the first failure"},
			setting{"cloudProviderBackoffExponent", "BACKOFF_EXPONENT", &c.Backoff.Factor, "1.5", "Each wait is this many times the last"},
			setting{"cloudProviderBackoffJitter", "BACKOFF_JITTER", &c.Backoff.Jitter, "1", "Each wait grows by up to this share of itself, at random"},
		)},
		{"Accepted without effect", []setting{
			{"enableDynamicInstanceList", "AZURE_ENABLE_DYNAMIC_INSTANCE_LIST", ignored{new(bool)}, "", "VM sizes are always read from Azure"},
			{"enableVMSSEtag", "AZURE_ENABLE_VMSS_ETAG", ignored{new(bool)}, "", "Every resize sends `If-Match`"},
			{"strictCacheUpdates", "AZURE_STRICT_CACHE_UPDATES", ignored{new(bool)}, "", "A delete counts once accepted, and is taken back as soon as it fails"},
			{"resourceManagerEndpoint", "", ignored{new(string)}, "", "The endpoint follows from `cloud`"},
			{networkTenantKey, "", ignored{}, "", networkOnly},
			{auxiliaryTokenKey, "", ignored{}, "", networkOnly},
			{"deployment", "ARM_DEPLOYMENT", ignored{new(string)}, "", standardOnly},
			{"deploymentParameters", "", ignored{}, "", standardOnly},
			{"maxDeploymentsCount", "AZURE_MAX_DEPLOYMENT_COUNT", ignored{new(int)}, "", standardOnly},
		}},
	}
}

func rateLimitSettings(r *arm.RateLimit) []setting {
	return []setting{
		{"cloudProviderRateLimit", "CLOUD_PROVIDER_RATE_LIMIT", &r.Enabled, "false", "Limit the rate of calls, with token buckets for each Azure client. A call that finds its bucket empty fails at once"},
		{"cloudProviderRateLimitQPS", "RATE_LIMIT_READ_QPS", &r.ReadQPS, "1", "How many reads are allowed per second. A list counts once, and polls do not count"},
		{"cloudProviderRateLimitBucket", "RATE_LIMIT_READ_BUCKETS", &r.ReadBurst, "5", "How many reads are allowed in a burst"},
		{"cloudProviderRateLimitQPSWrite", "RATE_LIMIT_WRITE_QPS", &r.WriteQPS, "1", "How many writes are allowed per second"},
		{"cloudProviderRateLimitBucketWrite", "RATE_LIMIT_WRITE_BUCKETS", &r.WriteBurst, "5", "How many writes are allowed in a burst"},
	}
}

// longestTime keeps every product of a time setting far from overflow.
const longestTime = 365 * 24 * time.Hour

// form describes the text that a field takes.
func form(into any) string {
	switch into := into.(type) {
	case *bool:
		return "true or false"
	case *int:
		return "a whole number, 0 or more"
	case *float64:
		return "a number, 0 or more"
	case *seconds:
		return "whole seconds, from 0 to a year"
	case *period:
		return "whole seconds or a duration such as 30s, from 0 to a year"
	case *baseURL:
		return "an http or https URL"
	case ignored:
		return form(into.as)
	case nil:
		return "anything"
	}
	return "text"
}

// parse reads text into the field.
func parse(into any, text string) (err error) {
	valid := true
	switch into := into.(type) {
	case *string:
		*into = text
	case *secret:
		*into = secret(text)
	case *baseURL:
		parsed, err := url.Parse(text)
		*into, valid = baseURL(text), err == nil && parsed.Host != "" && (parsed.Scheme == "https" || parsed.Scheme == "http")
	case *bool:
		*into, err = strconv.ParseBool(strings.ToLower(text))
	case *int:
		*into, err = strconv.Atoi(text)
		valid = *into >= 0
	case *float64:
		*into, err = strconv.ParseFloat(text, 64)
		valid = *into >= 0 && !math.IsInf(*into, 0)
	case *seconds:
		var count int64
		count, err = strconv.ParseInt(text, 10, 64)
		*into, valid = seconds(count)*seconds(time.Second), count >= 0 && count <= int64(longestTime/time.Second)
	case *period:
		var duration time.Duration
		if isNanoseconds(text) {
			duration, err = time.ParseDuration(text + "ns")
		} else if _, notWhole := strconv.Atoi(text); notWhole == nil {
			duration, err = time.ParseDuration(text + "s")
		} else {
			duration, err = time.ParseDuration(strings.ToLower(text))
		}
		*into, valid = period(duration), duration >= 0 && duration <= longestTime
	case ignored:
		return parse(into.as, text)
	}
	if err != nil || !valid {
		return errors.New("not of the right form")
	}
	return nil
}

// isNanoseconds recognises a period written for the builds of upstream that read nanoseconds.
func isNanoseconds(text string) bool {
	count, err := strconv.ParseInt(text, 10, 64)
	return err == nil && count >= 1e9
}

// show returns a field's value as it may be logged.
func show(into any) string {
	switch into := into.(type) {
	case *string, *bool, *int, *float64:
		return fmt.Sprint(reflect.ValueOf(into).Elem())
	case *secret:
		return "<hidden>"
	case *baseURL:
		if parsed, err := url.Parse(string(*into)); err == nil {
			return parsed.Scheme + "://" + parsed.Host + parsed.Path
		}
	case *seconds:
		return time.Duration(*into).String()
	case *period:
		return time.Duration(*into).String()
	}
	return "<no effect>"
}
