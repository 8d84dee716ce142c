package monitor

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/common/expfmt"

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

// serveMetrics answers in the format that the scraper asks for.
func (m *Monitor) serveMetrics(w http.ResponseWriter, r *http.Request) {
	families, err := m.collect()
	if err != nil {
		http.Error(w, cure.Explain(err), http.StatusInternalServerError)
		return
	}
	format := expfmt.NegotiateAccept(r.Header, expfmt.DefaultAcceptedFormats()...)
	w.Header().Set("Content-Type", string(format))
	encoder := expfmt.NewEncoder(w, format)
	for _, family := range families {
		if encoder.Encode(family) != nil {
			panic(http.ErrAbortHandler) // the scraper must not take a part for the whole
		}
	}
}
