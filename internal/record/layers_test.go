package record

import (
	"testing"
)

func TestEgressOfAnOlderRecordNamesAddedHosts(t *testing.T) {
	const hosts = "source code could go to the allowed hosts "
	for stored, want := range map[string]string{
		NoEgress:                    "source code could go to the added hosts a.test",
		NoEgress + "; known models": "source code could go to the added hosts a.test; known models",
		hosts + "ba.test":           "source code could go to the added hosts a.test, and to the allowed hosts ba.test",
		hosts + "a.test, b.test":    hosts + "a.test, b.test",
	} {
		run := Run{Enforcement: []Layer{{Name: EgressLayer, Detail: stored}}, Amendments: []Amendment{{Allow: "a.test"}, {Allow: "a.test"}}}
		if got := run.Layers()[0].Detail; got != want || run.Enforcement[0].Detail != stored {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
