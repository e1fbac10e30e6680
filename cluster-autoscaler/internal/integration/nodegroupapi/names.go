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

// machine is an instance under the name of its object.
type machine struct {
	name, group string
	cloud.Instance
}

// machinesOf names the instances of the groups that could be read.
func machinesOf(groups []cloud.NodeGroup) (machines []machine) {
	taken := map[string]bool{}
	for _, group := range groups {
		if group.Err != nil {
			continue
		}
		groupName := objectName(group.ID)
		for _, instance := range group.Instances {
			name := objectName(groupName + "-" + instance.Name)
			if taken[name] {
				// As with "1-2" of group "a" and "2" of group "a-1". The slash brings on a hash.
				name = objectName(groupName + "/" + instance.Name)
			}
			taken[name] = true
			machines = append(machines, machine{name: name, group: groupName, Instance: instance})
		}
	}
	return machines
}
