package record

import (
	"testing"
)

func TestEgressOfAnOlderRecordNamesAddedHosts(t *testing.T) {
	const hosts = "source code could go to the allowed hosts "
	for stored, want := range map[string]string{
		NoEgress:                    "source code could go to the hosts that were added during the run: a.test",
		NoEgress + "; known models": "source code could go to the hosts that were added during the run: a.test; known models",
		hosts + "ba.test":           hosts + "ba.test; it could also go to the hosts that were added during the run: a.test",
		hosts + "a.test, b.test":    hosts + "a.test, b.test",
	} {
		run := Run{Enforcement: []Layer{{Name: EgressLayer, Detail: stored}}, Amendments: []Amendment{{Allow: "a.test"}, {Allow: "a.test"}}}
		if got := run.Layers()[0].Detail; got != want || run.Enforcement[0].Detail != stored {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
