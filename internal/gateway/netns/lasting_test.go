package netns

import (
	"context"
	"errors"
	"net/netip"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/postern/postern/event"
)

// orphan returns a lasting Client whose Holder has gone. The Client before it had seen 5 refused datagrams.
func orphan(t *testing.T) *Client {
	other := listenUDP(t)
	socket := replay(t,
		exchange{`"sockets"`, `{"counters":{"udp":6}}`, []syscall.Conn{other, other, listenTCP(t), listenTCP(t), listenUDP(t), other}},
		exchange{request: `"handover"`, answer: `{"counters":{"udp":5},"drops":[0,0,0,0,0,0]}`},
	)
	c, err := ConnectLasting(socket)
	must(t, err)
	control(socket, func(fd uintptr) { must(t, syscall.Shutdown(int(fd), syscall.SHUT_RDWR)) })
	return c
}

func TestCountsGoOnWithTheNextHolder(t *testing.T) {
	c := orphan(t)
	defer c.Close()
	counts, err := c.Refused()
	if len(counts) != 0 || err != nil {
		t.Errorf("without a Holder, got %v (%v)", counts, err)
	}
	c.Resume(replay(t, exchange{request: `"counters"`, answer: `{"counters":{"udp":12}}`}))
	counts, err = c.Refused()
	if counts[event.UDP] != 7 || err != nil {
		t.Errorf("with the next, got %v (%v)", counts, err)
	}
}

func TestWaitForAHolderEndsWithItsContextOrTheClient(t *testing.T) {
	c := orphan(t)
	addr := netip.MustParseAddrPort("192.0.2.1:80")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.DialOutside(ctx, addr); !errors.Is(err, context.Canceled) || !IsAway(err) {
		t.Errorf("got %v", err)
	}
	failed := make(chan error)
	go func() {
		_, err := c.DialOutside(t.Context(), addr)
		failed <- err
	}()
	c.Close()
	if <-failed == nil {
		t.Error("a closed Client made a connection")
	}
}

func TestPodGetsTwoThousandAnswersASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		pause := newPace()
		for range 2000 {
			pause()
		}
		if took := time.Since(start); took != time.Second {
			t.Errorf("they took %s", took)
		}
	})
}
