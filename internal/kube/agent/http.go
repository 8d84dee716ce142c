package agent

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/postern/postern/internal/sys/cure"
)

// Whoever can reach the node can reach this port, so its use is bounded.
const (
	maxHTTPClients = 256
	httpTimeout    = 10 * time.Second
)

func (a *agent) serveHTTP(ctx context.Context, listener net.Listener) error {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", a.totals)
	routes.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := a.unready(); err != nil {
			http.Error(w, cure.Explain(err), http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: routes, ReadTimeout: httpTimeout, WriteTimeout: httpTimeout, MaxHeaderBytes: 16 << 10}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	err := server.Serve(netutil.LimitListener(listener, maxHTTPClients))
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// unready says why a confined pod could not start now.
func (a *agent) unready() error {
	if err := a.installer.problem(); err != nil {
		return err
	}
	if !a.cluster.known() {
		return errors.New("the API server has not told the cluster's addresses; the agent's log says why")
	}
	if !a.driver.Registered() {
		return cure.With(errors.New("the kubelet has not registered the driver"),
			"If this lasts, check that the chart's value paths.kubelet is the kubelet's --root-dir")
	}
	return nil
}
