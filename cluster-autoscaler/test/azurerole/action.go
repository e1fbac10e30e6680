package azurerole

import (
	"fmt"
	"net/http"
	"strings"
)

// Action returns the action that ARM demands for a request: the provider, the resource types in
// the path, and a verb. Like ARM, compare it in any letter case.
func Action(method, path string) (string, error) {
	// Types and names alternate. A path that names no provider belongs to ARM itself.
	segments := strings.Split(strings.Trim(path, "/"), "/")
	parts := []string{"Microsoft.Resources"}
	for i := 0; i < len(segments); i += 2 {
		if strings.EqualFold(segments[i], "providers") && i+2 < len(segments) {
			parts = []string{segments[i+1]}
		} else {
			parts = append(parts, segments[i])
		}
	}
	verb, known := map[string]string{
		http.MethodGet: "read", http.MethodHead: "read", http.MethodPut: "write", http.MethodPatch: "write",
		http.MethodDelete: "delete", http.MethodPost: "action",
	}[method]
	if !known {
		return "", fmt.Errorf("ARM has no action for %s %s", method, path)
	}
	return strings.Join(append(parts, verb), "/"), nil
}
