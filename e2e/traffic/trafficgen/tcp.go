package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/postern/postern/e2e/traffic"
)

func bulk(w *work) error {
	r, err := newRoute(w.Target, w.Proxy)
	if err != nil {
		return err
	}
	conn, err := r.open(traffic.AskBulk)
	if err != nil {
		return err
	}
	defer conn.Close()
	return w.drain(conn)
}

// drain counts bytes, up to Count or for the job's time.
func (w *work) drain(source io.Reader) error {
	buffer := make([]byte, 256<<10)
	for w.outcome.Done < w.Count || time.Since(w.start) < w.For {
		n, err := source.Read(buffer)
		if err != nil {
			return err
		}
		w.outcome.Done += n
	}
	return nil
}

func connect(w *work) error {
	r, err := newRoute(w.Target, w.Proxy)
	if err == nil {
		w.repeat(r.fetch)
	}
	return err
}

// fetch waits for the origin to close, so that no client port is left in TIME_WAIT.
func (r *route) fetch() error {
	conn, err := r.open(traffic.AskFetch)
	if err != nil {
		return err
	}
	defer conn.Close()
	reply, err := io.ReadAll(conn)
	if err == nil && string(reply) != string(traffic.AskFetch) {
		err = fmt.Errorf("the reply is %.40q", reply)
	}
	return err
}

// fetchUntil fetches at least once, each time after a fresh lookup.
func fetchUntil(over *atomic.Bool, target string) error {
	for {
		r, err := newRoute(target, "")
		if err == nil {
			err = r.fetch()
		}
		if err != nil {
			return fmt.Errorf("beside the job: %w", err)
		}
		if over.Load() {
			return nil
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// exchange takes a reset for an ending, too. It fails only if none comes.
func exchange(w *work) error {
	r, err := newRoute(w.Target, w.Proxy)
	if err != nil {
		return err
	}
	r.hello = nil
	w.repeat(func() error {
		var reply []byte
		conn, err := r.open()
		if err == nil {
			defer conn.Close()
			_, _ = conn.Write(w.Text) // a refusal may come before all of it is out
			reply, err = io.ReadAll(io.LimitReader(conn, 1<<20))
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.outcome.Reply = reply
		if errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
			return nil
		}
		return err
	})
	return nil
}

// tunnels are the connections that stay open between jobs.
type tunnels struct{ idle, stalled []net.Conn }

func (t *tunnels) hold(w *work) error {
	r, err := newRoute(w.Target, w.Proxy)
	if err != nil {
		return err
	}
	ask := byte(traffic.AskPing)
	list := &t.idle
	if w.Kind == traffic.Stall {
		ask = traffic.AskBulk
		list = &t.stalled
	}
	w.repeat(func() error {
		conn, err := r.open(ask)
		if err != nil {
			return err
		}
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			conn.Close()
			return err
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		*list = append(*list, conn)
		return nil
	})
	return nil
}

func (t *tunnels) ping(w *work) error {
	for _, conn := range t.idle {
		message := []byte{traffic.AskPing}
		deadlineErr := conn.SetDeadline(time.Now().Add(patience))
		_, writeErr := conn.Write(message)
		_, readErr := conn.Read(message)
		w.count(1, errors.Join(deadlineErr, writeErr, readErr))
	}
	return nil
}

func (t *tunnels) release(w *work) error {
	for _, conn := range append(t.idle, t.stalled...) {
		w.count(1, conn.Close())
	}
	*t = tunnels{}
	return nil
}
