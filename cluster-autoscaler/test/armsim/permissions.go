package armsim

import (
	"net/http"
	"strings"
)

const permissions = "providers/microsoft.authorization/permissions"

var writeActions = map[Route]string{
	PutScaleSet:         "Microsoft.Compute/virtualMachineScaleSets/write",
	DeleteInstances:     "Microsoft.Compute/virtualMachineScaleSets/delete/action",
	DeallocateInstances: "Microsoft.Compute/virtualMachineScaleSets/deallocate/action",
	StartInstances:      "Microsoft.Compute/virtualMachineScaleSets/start/action",
	PutPool:             "Microsoft.ContainerService/managedClusters/agentPools/write",
	DeleteMachines:      "Microsoft.ContainerService/managedClusters/agentPools/deleteMachines/action",
}

// listPermissions answers with one role, which allows all but the writes that a fault forbids on the resource.
func (s *Sim) listPermissions(r *request) response {
	denied := []string{}
	for _, fault := range s.faults {
		if fault.Error.Status != http.StatusForbidden || fault.Group != "" && !strings.EqualFold(fault.Group, r.name) {
			continue
		}
		for _, route := range fault.Routes {
			if action, writes := writeActions[route]; writes {
				denied = append(denied, action)
			}
		}
	}
	return page(s, r, []object{{"actions": []string{"*"}, "notActions": denied}}, func(role object) any { return role })
}
