package keeper

import (
	"encoding/json"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

// The samples are what released versions read and write. Their keepers may still be running.
func TestMessagesOfProtocol1(t *testing.T) {
	addrs := []netip.Addr{netip.MustParseAddr("172.18.0.2"), netip.MustParseAddr("fd00::2")}
	messages := []any{
		&request{Version: version, Verb: verbServe},
		&request{Version: version, Verb: verbServe, Ports: Ports{TCP: []uint16{80, 8080}, UDP: []uint16{5353}}},
		&request{Version: version, Verb: verbDetach},
		&request{Version: version, Verb: verbDrop, Addrs: addrs},
		&Report{},
		&Report{Error: "it is not attached\nRestart the container"},
		&Report{Closed: time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), Links: []string{"eth0", "eth1"}},
		&Report{LinksLost: true},
		&Report{Hostname: "app", Search: []string{"corp.test"}},
		&Report{End: Stopped},
		&Report{End: Detached},
		&Report{
			Links: []string{"eth0"},
			Pod:   Identity{UID: "6f1c", Namespace: "ci", Name: "build-x7k2p", Workload: "job/build"},
			Addrs: addrs,
			Cluster: Cluster{
				Reachable: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")},
				Guarded:   []netip.Prefix{netip.MustParsePrefix("10.96.0.1/32")},
				Bridges:   []Bridges{{Pods: netip.MustParsePrefix("10.244.0.0/16"), BlockBits: 24, Offset: 1}},
			},
		},
	}
	stored, err := os.ReadFile("testdata/protocol-1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	samples := strings.Split(strings.TrimSpace(string(stored)), "\n")
	if len(samples) != len(messages) {
		t.Fatalf("there are %d samples for %d messages", len(samples), len(messages))
	}
	for i, message := range messages {
		written, err := json.Marshal(message)
		if err != nil || string(written) != samples[i] {
			t.Errorf("wrote %s (%v), want %s", written, err, samples[i])
		}
		read := reflect.New(reflect.TypeOf(message).Elem()).Interface()
		err = json.Unmarshal([]byte(samples[i]), read)
		if err != nil || !reflect.DeepEqual(read, message) {
			t.Errorf("read %s as %+v (%v)", samples[i], read, err)
		}
	}
}
