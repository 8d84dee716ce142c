package monitor

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// pollInterval is for records that are removed before a scrape would read them.
const pollInterval = 2 * time.Second

// Serve answers at /metrics until ctx ends.
func (m *Monitor) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: m.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	ticks := time.Tick(pollInterval)
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case <-ticks:
			m.mu.Lock()
			m.poll()
			m.mu.Unlock()
		}
	}
}

func (m *Monitor) handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /{$}", http.RedirectHandler("metrics", http.StatusFound))
	return mux
}
