package monitor

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/postern/postern/internal/sys/cure"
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
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", m.serveMetrics)
	mux.Handle("GET /{$}", http.RedirectHandler("metrics", http.StatusFound))
	return mux
}

func (m *Monitor) serveMetrics(w http.ResponseWriter, r *http.Request) {
	page, err := m.collect()
	if err != nil {
		http.Error(w, cure.Explain(err), http.StatusInternalServerError)
		return
	}
	page.ServeHTTP(w, r)
}

// collect catches up with the records and returns the metrics. It saves them
// first, so that no restart can show a counter below a value once scraped,
// which Prometheus would take for a reset and count again.
func (m *Monitor) collect() (*Page, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.poll()
	err := m.state.save(m.config.StateFile)
	if err != nil && !m.saveFailed {
		m.config.Warn(err)
	}
	m.saveFailed = err != nil
	if m.saveFailed {
		return nil, err
	}
	page := NewPage(m.config.Version)
	page.AddActiveRuns(m.activeRuns(), nil)
	page.AddConnectTimes(m.state.Connect, nil)
	for _, series := range m.state.snapshot().Series {
		page.AddCounter(series, nil)
	}
	return page, nil
}
