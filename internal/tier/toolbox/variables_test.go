package toolbox

import (
	"maps"
	"slices"
	"testing"

	"github.com/postern/postern/internal/policy"
)

func TestWhichVariablesGoToATool(t *testing.T) {
	p := passage{
		given: map[string]string{
			"CERTS": "/callers", "SSH_AUTH_SOCK": "/run/agent", "KEY": "other-placeholder", "TZ": "UTC", "DB": "opensesame", "MODE": "test",
		},
		own:     map[string]string{"CERTS": "/tools", "TOKEN": "own-placeholder", "TZ": "UTC"},
		chosen:  policy.Environment{Pass: []string{"DB"}, Set: map[string]string{"MODE": "test"}},
		passed:  []string{"WANTED"},
		held:    []string{"own-placeholder"},
		foreign: []string{"other-placeholder"},
		secrets: []string{"opensesame"},
	}
	callers := maps.Clone(p.given)
	delete(callers, "TZ")
	maps.Copy(callers, map[string]string{
		"NEW": "1", "HEADER": "Bearer other-placeholder", "AUTH_TOKEN": "own-placeholder", "URL": "db/opensesame", "WANTED": "opensesame",
	})
	got, withheld := p.apply(callers)
	want := map[string]string{
		"CERTS": "/tools", "TOKEN": "own-placeholder", "MODE": "test", "NEW": "1", "AUTH_TOKEN": "own-placeholder", "WANTED": "opensesame",
	}
	if !maps.Equal(got, want) {
		t.Errorf("the tool gets %v, not %v", got, want)
	}
	if !slices.Equal(withheld, []string{"DB", "HEADER", "URL"}) {
		t.Errorf("the caller is told of %v", withheld)
	}
}
