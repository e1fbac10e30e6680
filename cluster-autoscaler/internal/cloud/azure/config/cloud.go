package config

import (
	"cmp"
	"fmt"
	"strings"

	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"sigs.k8s.io/cloud-provider-azure/pkg/azclient/utils"

	"tideline.internal/cluster-autoscaler/internal/cloud/azure/arm"
)

func (c *Config) onStack() bool { return strings.EqualFold(c.cloudName, utils.AzureStackCloudName) }

// chooseCloud reads azclient's table itself, since azclient takes an unknown name for the public cloud.
func (c *Config) chooseCloud() error {
	name := strings.TrimSuffix(strings.ToUpper(c.cloudName), "CLOUD")
	switch known := cmp.Or(utils.EnvironmentMapping[name+"CLOUD"], utils.EnvironmentMapping[name]); {
	case c.onStack():
		c.OldAPIs = !c.currentAPIsOnStack
		return c.readStackEndpoints()
	case known != nil:
		manager := known.Services[azcloud.ResourceManager]
		c.Cloud = arm.CloudAt(manager.Endpoint, known.ActiveDirectoryAuthorityHost, manager.Audience)
	case name == "AZUREGERMAN":
		// The first release accepts this cloud, which azclient lacks.
		c.Cloud = arm.CloudAt("https://management.microsoftazure.de", "https://login.microsoftonline.de/", "https://management.core.cloudapi.de/")
	default:
		return fmt.Errorf("%s is %q, but must be AzurePublicCloud, AzureChinaCloud, AzureUSGovernmentCloud or AzureStackCloud", c.sources["cloud"], c.cloudName)
	}
	return nil
}

// readStackEndpoints stands in for azclient's reader, which writes the endpoints into the SDK's
// global public cloud, and keeps the public ones for any that the file lacks.
func (c *Config) readStackEndpoints() error {
	if c.environmentFile == "" {
		return fmt.Errorf("%s: AzureStackCloud needs AZURE_ENVIRONMENT_FILEPATH, the path of its endpoint file", c.sources["cloud"])
	}
	file, err := readConfigFile(c.environmentFile)
	if err != nil {
		return fmt.Errorf("AZURE_ENVIRONMENT_FILEPATH: %w", err)
	}
	var urls []string
	for _, key := range []string{"resourceManagerEndpoint", "activeDirectoryEndpoint", "tokenAudience"} {
		text, _ := file.text(key)
		if text = strings.TrimSpace(text); parse(new(baseURL), text) != nil {
			return fmt.Errorf("AZURE_ENVIRONMENT_FILEPATH: key %s in %s must be an https URL", key, file.name)
		}
		urls = append(urls, text)
	}
	c.Cloud = arm.CloudAt(urls[0], urls[1], urls[2])
	return nil
}
