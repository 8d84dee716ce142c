package netns

import (
	"os"
	"time"

	"github.com/google/nftables"

	"github.com/postern/postern/internal/sys/wire"
)

// A pod's Holder runs in the node agent, whose processor time no pod pays for. So it answers at most this many requests in each period.
const (
	requestsPerPeriod = 200
	requestPeriod     = 100 * time.Millisecond
)

// InstallInPod is InstallInContainer for a Holder that serves one Client after another, with ServeLasting.
func InstallInPod(outside *Namespace) (*Holder, error) {
	families, err := containerFamilies()
	if err != nil {
		return nil, err
	}
	replaced, err := readCounters(new(nftables.Conn), refuseChain)
	if err != nil {
		return nil, err
	}
	h, err := newHolder(families, containerChains, outside)
	if err != nil {
		return nil, err
	}
	// The new rules and sockets count from zero.
	h.handover.Drops = make([]uint32, len(h.fds))
	h.handover.Unanswered, _ = h.unanswered() // opUnanswered reports such an error.
	// A gateway sends a query to check itself before any task may start.
	h.handover.Gap = replaced.Queries > 0
	return h, nil
}

// Adopt is InstallInPod for a namespace whose Client has outlived its Holder. It copies the sockets from Client.Lent.
// They come from the pod and may be any files, so a Holder never reads from them or writes to them.
func Adopt(outside *Namespace, lent []*os.File) (*Holder, error) {
	nft, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return nil, err
	}
	h := &Holder{outside: outside, nft: nft}
	h.fds, err = duplicateAll(lent)
	if err != nil {
		h.Close()
		return nil, err
	}
	h.prepareHandover()
	return h, nil
}

// ServeLasting is Serve for a Client from ConnectLasting.
func (h *Holder) ServeLasting(socket wire.Socket) error {
	defer h.prepareHandover()
	return h.serve(socket, newPace())
}

// prepareHandover notes the counts that the present Client has had the chance to report.
func (h *Holder) prepareHandover() {
	counts, err := readCounters(h.nft, refuseChain)
	if err != nil {
		return // With the older counts, the next Client reports too much rather than too little.
	}
	counts.Unanswered, _ = h.unanswered() // opUnanswered reports such an error.
	counts.Backlog = isReadable(uintptr(h.fds[logSocket]))
	for _, fd := range h.fds {
		drops, _ := descriptorDrops(uintptr(fd)) // The Client gets the same error from its copy.
		counts.Drops = append(counts.Drops, drops)
	}
	h.handover = counts
}

// newPace returns a function that sleeps when it has been called too often.
func newPace() func() {
	began := time.Now()
	var calls int
	return func() {
		calls++
		if calls%requestsPerPeriod == 0 {
			time.Sleep(requestPeriod - time.Since(began))
			began = time.Now()
		}
	}
}
