package apiserver

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/sys/cure"
)

// serve answers each request from replies. A reply of "401" is that status.
func serve(t *testing.T, replies map[string]string) *Client {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply, found := replies[r.RequestURI]
		switch {
		case reply == "401" || r.Header.Get("Authorization") != "Bearer secret":
			w.WriteHeader(http.StatusUnauthorized)
		case !found:
			w.WriteHeader(http.StatusNotFound)
		default:
			fmt.Fprint(w, reply)
		}
	}))
	t.Cleanup(server.Close)
	tokenFile := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(tokenFile, []byte("secret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return &Client{address: server.Listener.Addr().String(), tokenFile: tokenFile, http: server.Client()}
}

func TestAddresses(t *testing.T) {
	c := serve(t, map[string]string{
		"/apis/networking.k8s.io/v1/servicecidrs":                                `{"items":[{"spec":{"cidrs":["10.96.0.0/24","fd00:96::/112"]}},{"spec":{"cidrs":["10.97.0.0/24"]}}]}`,
		"/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes": `{"endpoints":[{"addresses":["10.0.0.1"]},{"addresses":["10.0.0.2"]}]}`,
		"/api/v1/nodes/a": `{"spec":{"podCIDRs":["10.244.3.0/24"]},"status":{"addresses":[{"address":"10.0.0.9"},{"address":"a"},{"address":"203.0.113.9"}]}}`,
	})
	for want, got := range map[string]string{
		"[10.96.0.0/24 fd00:96::/112 10.97.0.0/24] <nil>": fmt.Sprint(c.ServiceRanges(t.Context())),
		"[127.0.0.1 10.0.0.1 10.0.0.2] <nil>":             fmt.Sprint(c.ServerAddrs(t.Context())),
		"[10.0.0.9 203.0.113.9] [10.244.3.0/24] <nil>":    fmt.Sprint(c.Node(t.Context(), "a")),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestConfinedPodsAreFoundOnEveryPage(t *testing.T) {
	const query = "fieldSelector=spec.nodeName%21%3D%2Cstatus.phase%21%3DSucceeded%2Cstatus.phase%21%3DFailed&limit=200"
	pod := func(name, driver string) string {
		return fmt.Sprintf(`{"metadata":{"namespace":"ci","name":%q},"spec":{"volumes":[{},{"csi":{"driver":%q}}]}}`, name, driver)
	}
	pods, err := serve(t, map[string]string{
		"/api/v1/pods?" + query:               `{"metadata":{"continue":"next"},"items":[` + pod("a", kube.Driver) + "," + pod("b", "other") + "]}",
		"/api/v1/pods?continue=next&" + query: `{"items":[` + pod("c", kube.Driver) + "]}",
	}).ConfinedPods(t.Context())
	if err != nil || !slices.Equal(pods, []ConfinedPod{{Namespace: "ci", Name: "a"}, {Namespace: "ci", Name: "c"}}) {
		t.Errorf("got %v, %v", pods, err)
	}
}

func TestOldClusterIsToldWhatToGive(t *testing.T) {
	_, err := serve(t, nil).ServiceRanges(t.Context())
	if err == nil || !strings.Contains(cure.Explain(err), "serviceRanges") {
		t.Errorf("got %v", err)
	}
}

// An agent that is deleted by force loses its token too, and must not take that for an uninstall.
func TestOnlyADeletionSaysThatTheDriverIsGone(t *testing.T) {
	const (
		object = driversPath + "/link.postern.internal"
		watch  = driversPath + "?watch=true&resourceVersion=0&fieldSelector=metadata.name%3Dlink.postern.internal"
	)
	for name, c := range map[string]struct {
		replies map[string]string
		want    []bool
		fails   bool
	}{
		"deleted":           {map[string]string{object: "{}", watch: `{"type":"ADDED"} {"type":"MODIFIED"} {"type":"DELETED"}`}, []bool{true, true, false}, false},
		"made later":        {map[string]string{watch: `{"type":"ADDED"}`}, []bool{false, true}, false},
		"the watch fails":   {map[string]string{object: "{}", watch: `{"type":"ERROR","object":{"message":"late"}}`}, []bool{true}, true},
		"the token is void": {map[string]string{object: "401", watch: "401"}, nil, true},
	} {
		var got []bool
		err := serve(t, c.replies).WatchDriver(t.Context(), func(exists bool) { got = append(got, exists) })
		if !slices.Equal(got, c.want) || (err != nil) != c.fails {
			t.Errorf("%s: got %v and %v, want %v", name, got, err, c.want)
		}
	}
}
