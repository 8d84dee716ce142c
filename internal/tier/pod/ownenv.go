package pod

import (
	"errors"
	"fmt"
	"strings"

	"github.com/postern/postern/internal/sys/cure"
)

// checkOwnVariables refuses a container's variable that would override one from the policy's ConfigMap.
// Neither the injector nor the API server reads that ConfigMap, so they list the names in kube.OwnEnvVariable.
func checkOwnVariables(listed string, variables map[string]string) error {
	var problems []error
	for line := range strings.Lines(listed) {
		container, names, _ := strings.Cut(line, " ")
		for name := range strings.FieldsSeq(names) {
			if _, isNeeded := variables[name]; isNeeded {
				problems = append(problems, fmt.Errorf("env[%s] of the container %s is a variable that the policy sets too", name, container))
			}
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return cure.With(errors.Join(problems...), "Remove it from the container, and repeat `postern kube inject` if you used that. "+
		"A credential goes into the gateway's Secret, and options for Java into `postern kube policy --env`")
}
