package keeper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/gateway/publish"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/wire"
)

// A gateway that finds no keeper tries again, soon at first, since its pod may be waiting to start.
const (
	firstRetry   = 5 * time.Millisecond
	longestRetry = 250 * time.Millisecond
)

// PodLease is a gateway's use of its pod's network. It outlasts any number of
// keepers, so its Changes is nil. So is Addresses, which would end with a keeper.
type PodLease struct {
	*Lease
	dir     string
	cluster atomic.Pointer[Cluster]
	stop    context.CancelFunc
	// stopped is closed once nothing looks for a keeper any more.
	stopped chan struct{}
}

// podCall is a call that a pod's keeper has accepted.
type podCall struct {
	first   Report
	reports *wire.Conn[request, Report]
	// holder leads to the netns.Holder.
	holder *os.File
}

// BorrowPod borrows the network that KeepPod offers in dir. It waits for a keeper until ctx ends.
func BorrowPod(ctx context.Context, dir string) (*PodLease, error) {
	if _, err := os.Stat(dir); err != nil {
		return nil, cure.With(err, "Add the gateway to the pod with `postern kube inject`")
	}
	l := &PodLease{Lease: new(Lease), dir: dir, stopped: make(chan struct{})}
	var reports *wire.Conn[request, Report]
	err := retry(ctx, isKeeperAway, func() (err error) {
		reports, err = l.begin(ctx)
		return err
	})
	if isKeeperAway(err) {
		return nil, cure.With(fmt.Errorf("the node agent does not answer: %w", err), "Look at the log of Postern's agent on this node")
	}
	if err != nil {
		return nil, err
	}
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	go l.followKeepers(ctx, reports)
	return l, nil
}

func isKeeperAway(err error) bool { return errors.Is(err, errGone) || netns.IsAway(err) }

// begin fetches the sockets, and returns the connection for the later Reports.
func (l *PodLease) begin(ctx context.Context) (*wire.Conn[request, Report], error) {
	c, err := l.call(ctx, nil)
	if err != nil {
		return nil, err
	}
	l.Report = c.first
	l.Sockets, err = netns.ConnectLasting(c.holder)
	if err != nil {
		c.reports.Close()
		return nil, err
	}
	return c.reports, nil
}

// Cluster returns the latest that a keeper has reported.
func (l *PodLease) Cluster() Cluster { return *l.cluster.Load() }

// RelayInbound offers the task's servers on the pod's addresses until ctx ends. The process must be in the pod.
func (l *PodLease) RelayInbound(ctx context.Context, warn func(error)) {
	publish.RelayInbound(ctx, publish.Pod{Addrs: l.Addrs, Outside: l.Sockets, Warn: warn})
}

// Close ends the lease. The pod stays closed.
func (l *PodLease) Close() {
	l.stop()
	<-l.stopped
	l.Sockets.Close()
}

// followKeepers reads each keeper's Reports, and brings the sockets to the next one, until ctx ends.
func (l *PodLease) followKeepers(ctx context.Context, reports *wire.Conn[request, Report]) {
	defer close(l.stopped)
	for {
		l.readReports(ctx, reports)
		var c podCall
		err := retry(ctx, func(error) bool { return true }, func() (err error) {
			c, err = l.call(ctx, l.Sockets.Lent())
			return err
		})
		if err != nil {
			return
		}
		l.Sockets.Resume(c.holder)
		reports = c.reports
	}
}

func (l *PodLease) readReports(ctx context.Context, reports *wire.Conn[request, Report]) {
	defer reports.Close()
	stop := context.AfterFunc(ctx, func() { reports.Close() })
	defer stop()
	for {
		report, files, err := reports.Receive()
		wire.CloseAll(files)
		if err != nil {
			return
		}
		l.cluster.Store(&report.Cluster)
	}
}

// retry calls try until it succeeds, its error is not one that passes, or ctx ends.
func retry(ctx context.Context, passes func(error) bool, try func() error) error {
	for pause := firstRetry; ; pause = min(2*pause, longestRetry) {
		err := try()
		if err == nil || !passes(err) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}

// call does not check the keeper's user, whom a pod with its own user namespace cannot see. Only the node shares the folder.
func (l *PodLease) call(ctx context.Context, lent []int) (podCall, error) {
	socket, err := new(net.Dialer).DialUnix(ctx, "unix", nil, &net.UnixAddr{Net: "unix", Name: filepath.Join(l.dir, podSocket)})
	if err != nil {
		return podCall{}, fmt.Errorf("%w: %w", errGone, err)
	}
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	defer stop()
	reports := wire.New[request, Report](socket)
	first, files, holder, err := askToServe(reports, Ports{}, lent...)
	wire.CloseAll(files)
	if err != nil {
		reports.Close()
		return podCall{}, err
	}
	l.cluster.Store(&first.Cluster)
	return podCall{first: first, reports: reports, holder: holder}, nil
}
