package pod

import "testing"

func TestOwnVariablesMayNotOverrideThePolicy(t *testing.T) {
	variables := map[string]string{"KEY": "placeholder", "EMPTY": ""}
	for _, listed := range []string{"", "KEY OTHER KEY_2\n"} {
		if err := checkOwnVariables(listed, variables); err != nil {
			t.Errorf("%q: %v", listed, err)
		}
	}
	const want = "env[EMPTY] of the container setup is a variable that the policy sets too\n" +
		"env[KEY] of the container task is a variable that the policy sets too"
	err := checkOwnVariables("setup EMPTY\ntask OTHER KEY\n", variables)
	if err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}
