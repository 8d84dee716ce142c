package proxy

import (
	"io"
	"testing"
)

func TestProxiesShareTheirConnections(t *testing.T) {
	shared := &Limits{slots: make(chan struct{}, 1)}
	share := func(config *Config) { config.Limits = shared }
	first := newLoopbackRig(t, share)
	second := newLoopbackRig(t, share)
	holder := first.connect("good.test:443", "")

	near, far := socketPair(t)
	second.proxy.accept(near)
	expectReset(t, far)

	holder.Close()
	first.wantAttempts()
	near, far = socketPair(t)
	second.proxy.accept(near)
	_ = far.CloseWrite()
	_, _ = io.Copy(io.Discard, far)
	// This one is admitted, and then judged by its address.
	second.wantAttempts("deny limit: more than 1 open connections", "deny localhost")
}

func TestClosingOneProxyLeavesTheOthersPipes(t *testing.T) {
	shared := NewLimits()
	var held []pipe
	for range maxPipes {
		p, _ := shared.pipes.get()
		held = append(held, p)
	}
	if _, ok := shared.pipes.get(); ok {
		t.Fatalf("more than %d pipes are lent", maxPipes)
	}
	shared.pipes.put(held[0])
	New(Config{Limits: shared}).Close()
	if shared.pipes.open != maxPipes-1 {
		t.Errorf("%d pipes are open; only the idle one should have been closed", shared.pipes.open)
	}
	for _, p := range held[1:] {
		shared.pipes.put(p)
	}
	New(Config{Limits: shared}).Close()
	if shared.pipes.open != 0 {
		t.Errorf("%d pipes outlive the last proxy", shared.pipes.open)
	}
}
