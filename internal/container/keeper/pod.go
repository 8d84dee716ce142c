package keeper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/wire"
)

const (
	// maxPodRequest bounds the size of a request on the wire. It is far more than a gateway needs.
	maxPodRequest = 4 << 10
	// callPause follows each call, so that a pod cannot keep the node agent busy with them.
	callPause = 50 * time.Millisecond
	// closeTimeout is how long KeepPod waits for its files to close. A pod can send a socket
	// whose close blocks for as long as the pod likes, and the node's other pods must not wait for that.
	closeTimeout = time.Second
)

// Pod is a pod that ClosePod has closed.
type Pod struct {
	// Dir is the folder that ClosePod was given.
	Dir string
	// LinkDir is a folder that only the pod's gateway shares. Whoever can reach it gets the sockets.
	LinkDir  string
	Identity Identity
	Cluster  *ClusterFeed
}

// podKeeper is the keeper of one pod. It takes one call at a time, and its gateway's user is unknown to it.
type podKeeper struct {
	Pod
	network podNetwork
	// holder is nil until the first gateway has come.
	holder *netns.Holder
}

// KeepPod serves one gateway after another until ctx ends. It then closes all that it has
// opened. The pod stays closed, and a gateway that is running waits for the next KeepPod.
func KeepPod(ctx context.Context, pod Pod) error {
	network, err := openPod(pod.Dir)
	if err != nil {
		return err
	}
	listener, err := listenForGateway(pod.LinkDir)
	if err != nil {
		network.close()
		return fmt.Errorf("offer the pod's network in %s: %w", pod.LinkDir, err)
	}
	k := &podKeeper{Pod: pod, network: network}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		defer k.close()
		k.serve(ctx, listener)
	}()
	<-ctx.Done()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
	}
	return nil
}

func (k *podKeeper) serve(ctx context.Context, listener *net.UnixListener) {
	context.AfterFunc(ctx, func() { listener.Close() })
	for socket := range localsocket.Each(listener) {
		k.answer(ctx, socket)
		select {
		case <-ctx.Done():
		case <-time.After(callPause):
		}
	}
}

func (k *podKeeper) close() {
	if k.holder != nil {
		k.holder.Close()
	}
	k.network.close()
}

// answer returns when the caller has gone, or ctx has ended. Any other caller waits in the listener's queue.
func (k *podKeeper) answer(ctx context.Context, socket *net.UnixConn) {
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	defer stop()
	c := &call{conn: wire.NewBounded[Report, request](socket, maxPodRequest)}
	holderSocket, err := k.accept(c, socket)
	if err != nil {
		c.finish(err)
		return
	}
	wire.CloseAll(c.files)
	k.lend(ctx, c.conn, holderSocket)
}

// accept reads a call and makes sure of the Holder. It returns the socket for that to serve.
func (k *podKeeper) accept(c *call, socket *net.UnixConn) (*net.UnixConn, error) {
	if err := c.receive(socket); err != nil {
		return nil, err
	}
	if c.Verb != verbServe || len(c.files) == 0 {
		return nil, errors.New("a pod's network can only be served")
	}
	if err := k.network.Inside.Do(func() error { return k.hold(c.files[1:]) }); err != nil {
		return nil, err
	}
	return c.holderSocket()
}

// hold runs in the pod's namespace. lent has the sockets that the gateway got from an earlier keeper, if any.
func (k *podKeeper) hold(lent []*os.File) (err error) {
	if err := checkClosed(); err != nil {
		return cure.With(err, "A confined pod cannot have a link that is added after Postern's CNI plugin has run")
	}
	switch {
	case k.holder != nil:
	case len(lent) > 0:
		k.holder, err = netns.Adopt(k.network.Outside, lent)
	default:
		k.holder, err = netns.InstallInPod(k.network.Outside)
	}
	return err
}

// lend serves a gateway until either of its connections fails, and closes both.
func (k *podKeeper) lend(ctx context.Context, reports *wire.Conn[Report, request], holderSocket *net.UnixConn) {
	loan, ctx := errgroup.WithContext(ctx)
	loan.Go(func() error { return k.report(ctx, reports) })
	loan.Go(func() error {
		err := k.network.Inside.Do(func() error { return k.holder.ServeLasting(holderSocket) })
		return errors.Join(errors.New("the gateway has gone"), err)
	})
	<-ctx.Done()
	reports.Close()
	holderSocket.Close()
	_ = loan.Wait() // However the loan has ended, the gateway's next step is to call again.
}

// report sends the first Report, and another for each new Cluster.
func (k *podKeeper) report(ctx context.Context, reports *wire.Conn[Report, request]) error {
	for {
		cluster, outdated := k.Cluster.latest()
		err := reports.Send(Report{Links: k.network.Names(), Pod: k.Identity, Addrs: k.network.Addrs(), Cluster: cluster})
		if err != nil {
			return err
		}
		select {
		case <-outdated:
		case <-ctx.Done():
			return nil
		}
	}
}
