package keeper

import (
	"errors"
	"fmt"

	"github.com/postern/postern/internal/gateway/netns"
	"github.com/postern/postern/internal/sys/cure"
)

const cureBroken = "The container's network is broken and may be open; restart it"

// network has the two steps that close a container's network, and the two that undo them.
type network interface {
	// Take moves the links out, and returns how many there were.
	Take() (int, error)
	Seal() error
	GiveBack() error
	Unseal() error
}

// kernelNetwork is the real network.
type kernelNetwork struct{ *netns.Uplinks }

func (n kernelNetwork) Seal() error   { return n.Inside.Do(netns.Seal) }
func (n kernelNetwork) Unseal() error { return n.Inside.Do(netns.Unseal) }

// isolation closes and opens a container's network. When a step fails it goes
// back as far as it can, and the error's cure says which state that left.
type isolation struct {
	network network
	// closed says that the keeper has links to hold, and so must stay.
	closed bool
	// linksLost says that the rules were there already, from a keeper that died with the links.
	linksLost bool
}

// close closes a network that is open.
func (i *isolation) close() error {
	err := i.apply()
	if err == nil {
		i.closed = true
		return nil
	}
	if i.linksLost {
		return cure.With(err, "The container keeps the rules of an earlier attach; restart it")
	}
	if undoErr := i.undo(); undoErr != nil {
		i.closed = true
		return cure.With(fmt.Errorf("%w; undoing that failed too: %w", err, undoErr), cureBroken)
	}
	return cure.With(err, "The container is as it was, and open")
}

// open gives the container its network back. It calls before first, unless it refuses outright.
func (i *isolation) open(before func()) error {
	if i.linksLost {
		return cure.With(errors.New("its links were lost when their keeper was killed, so it stays closed"),
			"Restart the container")
	}
	if !i.closed {
		return errors.New("it is not attached")
	}
	before()
	err := i.undo()
	if err == nil {
		i.closed = false
		return nil
	}
	if i.apply() != nil {
		return cure.With(err, cureBroken)
	}
	return cure.With(err, "The container stays closed; restart it")
}

// abandon leaves a network that nothing uses, for the engine to clean up.
func (i *isolation) abandon() {
	_ = i.undo() // Links that cannot go back end with the keeper.
	i.closed = false
}

func (i *isolation) apply() error {
	if _, err := i.network.Take(); err != nil {
		return err
	}
	return i.network.Seal()
}

// undo removes the rules last, so that they hold if the links cannot be restored.
func (i *isolation) undo() error {
	if err := i.network.GiveBack(); err != nil {
		return err
	}
	return i.network.Unseal()
}
