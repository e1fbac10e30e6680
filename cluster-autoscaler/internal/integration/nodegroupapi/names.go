package nodegroupapi

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"tideline.internal/cluster-autoscaler/internal/cloud"
)

var notAlphanumeric = regexp.MustCompile(`[^a-z0-9]+`)

// objectName lowers the case of an Azure name. If that is not a valid name, a hash keeps it apart
// from others that are cleaned to the same text.
func objectName(azureName string) string {
	name := strings.ToLower(azureName)
	if len(validation.IsDNS1123Subdomain(name)) == 0 {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	clean := notAlphanumeric.ReplaceAllString(name, "-")
	clean = strings.TrimRight(clean[:min(len(clean), 200)], "-")
	return strings.TrimLeft(fmt.Sprintf("%s-%x", clean, sum[:4]), "-")
}

// instance is a cloud instance with the names of its own object and of its NodeGroup.
type instance struct {
	name, group string
	cloud.Instance
}

// instancesOf names the instances of the node groups that could be read.
func instancesOf(groups []cloud.NodeGroup) (instances []instance) {
	taken := map[string]bool{}
	for _, group := range groups {
		if group.Err != nil {
			continue
		}
		groupName := objectName(group.ID)
		for _, listed := range group.Instances {
			name := objectName(groupName + "-" + listed.Name)
			if taken[name] {
				// As with "1-2" of node group "a" and "2" of node group "a-1". The slash brings on a hash.
				name = objectName(groupName + "/" + listed.Name)
			}
			taken[name] = true
			instances = append(instances, instance{name: name, group: groupName, Instance: listed})
		}
	}
	return instances
}
