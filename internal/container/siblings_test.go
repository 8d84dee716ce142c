package container

import (
	"errors"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern/postern/ruleset"
)

// newStack returns "web", which shares the networks front and back but not admin.
func newStack(t *testing.T) (*Container, *fakeRuntime) {
	runtime := new(fakeRuntime)
	web := runtime.add("web")
	connect(web, "front", "172.18.0.2", "app", "www", "not a name")
	connect(web, "back", "172.19.0.2")
	connect(runtime.add("replica"), "front", "172.18.0.3", "app", "replica", "203.0.113.9")
	store := runtime.add("store")
	connect(store, "back", "172.19.0.4", "db", "db.internal")
	connect(store, "admin", "172.20.0.4", "console")
	connect(runtime.add("standby"), "back", "172.19.0.5", "db")
	connect(runtime.add("vault"), "admin", "172.20.0.6")
	c, err := host{}.find(t.Context(), []Runtime{runtime}, "web")
	must(t, err)
	return c, runtime
}

func resolver(t *testing.T, c *Container) func(name string) []netip.Addr {
	resolve := c.Siblings()
	return func(name string) []netip.Addr {
		host, err := ruleset.ParseHost(name)
		if err != nil {
			t.Error(err)
		}
		return resolve(host)
	}
}

func TestSiblingsAreOnASharedNetwork(t *testing.T) {
	c, _ := newStack(t)
	resolve := resolver(t, c)
	for name, want := range map[string][]string{
		"store":       {"172.19.0.4"},
		"db":          {"172.19.0.4", "172.19.0.5"},
		"replica":     {"172.18.0.3"},
		"app":         {"172.18.0.3"},
		"172.19.0.4":  {"172.19.0.4"},
		"web":         nil,
		"172.18.0.2":  nil,
		"vault":       nil,
		"console":     nil,
		"172.20.0.4":  nil,
		"203.0.113.9": nil,
	} {
		t.Run(name, func(t *testing.T) { wantAddrs(t, resolve(name), want...) })
	}
}

func TestOwnNamesLeaveOutThoseOfSiblings(t *testing.T) {
	c, _ := newStack(t)
	if got, want := c.OwnNames(), []string{"web", "www"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSiblingsAreCachedBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, runtime := newStack(t)
		resolve := resolver(t, c)
		wantListings := func(want int) {
			t.Helper()
			if runtime.listings != want {
				t.Errorf("the runtime was asked %d times, want %d", runtime.listings, want)
			}
		}
		var flood sync.WaitGroup
		for range 50 {
			flood.Go(func() { resolve("nobody") })
		}
		flood.Wait()
		wantListings(1)

		time.Sleep(2 * siblingLifetime)
		resolve("world.test")
		wantListings(1)
		wantAddrs(t, resolve("db.internal"), "172.19.0.4")
		wantListings(2)

		connect(runtime.add("late"), "back", "172.19.0.7", "late.internal")
		time.Sleep(outsiderLifetime + time.Second)
		wantAddrs(t, resolve("late.internal"), "172.19.0.7")

		runtime.listFailure = errors.New("connection refused")
		time.Sleep(2 * siblingLifetime)
		wantAddrs(t, resolve("db"))
	})
}
