package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/postern/postern/internal/box"
	"github.com/postern/postern/internal/box/boxinit"
	"github.com/postern/postern/internal/box/headroom"
	"github.com/postern/postern/internal/box/layout"
	"github.com/postern/postern/internal/box/vm/files"
	"github.com/postern/postern/internal/box/vm/guest"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/localsocket"
	"github.com/postern/postern/internal/sys/wire"
)

// A guest that is not up by then never will be. Only a boot shows that KVM works:
// inside another VM, the device may open and the guest make no progress.
const (
	bootDeadline         = 30 * time.Second
	emulatedBootDeadline = 5 * time.Minute
)

// Config describes a guest.
type Config struct {
	// Box holds the task's files and network. It was built ForGuest, and has been observed.
	Box   *box.Box
	Bwrap string
	// DiskDir is where a root task's disk is made. It has no name there.
	DiskDir string
	// Guest is for the guest's init. Boot fills in what it knows itself.
	Guest guest.Config
}

// Boot returns when the guest is ready for a task. The Machine must be closed, before the Config's Box.
func (h *Host) Boot(ctx context.Context, config Config) (*Machine, error) {
	m := &Machine{host: h, box: config.Box, ended: make(chan struct{})}
	if err := m.boot(ctx, config); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

func (m *Machine) boot(ctx context.Context, config Config) error {
	room, err := headroom.Find()
	if err != nil {
		return err
	}
	m.size = sizeOf(m.host.limits, room.Memory)
	if err := m.buildQEMUBox(config.Bwrap, room); err != nil {
		return fmt.Errorf("QEMU's box: %w", err)
	}
	port, err := m.startQEMU(config.DiskDir)
	if err != nil {
		return err
	}
	config.Guest.Root = m.host.options.Root
	config.Guest.UID = os.Geteuid()
	config.Guest.GID = os.Getegid()
	config.Guest.Hostname = box.Hostname
	config.Guest.IPv6 = len(m.box.Network.Proxy) > 1
	config.Guest.Dial = m.box.Network.Dial
	if err := m.connect(ctx, port, config.Guest); err != nil {
		return err
	}
	go m.watchGuest()
	return nil
}

func (m *Machine) buildQEMUBox(bwrap string, room headroom.Room) error {
	root, err := m.host.qemuLayout()
	if err != nil {
		return err
	}
	m.qemuBox, err = box.Spawn()
	if err != nil {
		return err
	}
	if err := m.qemuBox.Build(box.Config{Bwrap: bwrap, Layout: root, Room: room, Throwaway: box.Throwaway{Fill: (*os.File).Close}}); err != nil {
		return err
	}
	observation, err := m.qemuBox.Observe()
	if err != nil {
		return err
	}
	m.qemuLayers, err = m.qemuBox.Layers(observation)
	return err
}

// startFileServer returns the socket for QEMU.
func (m *Machine) startFileServer() (*os.File, error) {
	if err := m.box.CoverKernelFiles(); err != nil {
		return nil, err
	}
	ours, theirs, err := localsocket.Pair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	command := []string{filepath.Join(layout.OwnDir, boxinit.Name)}
	command = append(command, files.Args(uint64(m.size.memory), m.host.options.Root)...)
	m.fileServer, err = startService(m.box, command, theirs)
	theirs.Close()
	if err != nil {
		return nil, err
	}
	_, sockets, err := wire.New[files.Ready, files.Ready](ours).Receive()
	if err != nil || len(sockets) != 1 {
		wire.CloseAll(sockets)
		m.fileServer.kill()
		return nil, errors.New("the guest's file server " + m.fileServer.lastWords())
	}
	return sockets[0], nil
}

// startQEMU returns the port to the guest's init.
func (m *Machine) startQEMU(diskDir string) (port *os.File, err error) {
	inherits := make([]*os.File, diskFD+1)
	defer func() { wire.CloseAll(inherits[kernelFD:]) }()
	inherits[framesFD] = m.box.Frames
	inherits[kernelFD], err = copyForQEMU(m.host.kernel.Image)
	if err != nil {
		return nil, err
	}
	inherits[initramfsFD], err = m.host.kernel.Initramfs(m.host.options.Root)
	if err != nil {
		return nil, err
	}
	if m.host.options.Root {
		inherits[diskFD], err = guest.NewDisk(diskDir, cmp.Or(int64(m.host.limits.Scratch), guest.DefaultDiskSize))
		if err != nil {
			return nil, err
		}
	} else {
		inherits = inherits[:diskFD]
	}
	inherits[filesFD], err = m.startFileServer()
	if err != nil {
		return nil, err
	}
	var console *os.File
	console, inherits[consoleFD], err = localsocket.Pair()
	if err != nil {
		return nil, err
	}
	m.console = transcribe(console)
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer nothing.Close()
	port, inherits[controlFD], err = localsocket.Pair()
	if err != nil {
		return nil, err
	}
	m.qemu, err = startService(m.qemuBox, m.host.qemuCommand(m.size), nothing, inherits[kernelFD:]...)
	if err != nil {
		port.Close()
		return nil, err
	}
	go m.watchServices()
	return port, nil
}

// connect takes over the port, and waits for the guest's init.
func (m *Machine) connect(ctx context.Context, port *os.File, config guest.Config) error {
	deadline := bootDeadline
	if m.host.options.Emulate {
		deadline = emulatedBootDeadline
	}
	booting, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	client, err := guest.Connect(booting, port, config)
	if err == nil {
		m.client = client
		return nil
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case booting.Err() != nil:
		err = m.withConsole(fmt.Errorf("the guest did not come up within %s", deadline))
	default:
		err = m.blame(err)
	}
	if !m.host.options.Emulate {
		return cure.With(err, emulationCure)
	}
	return err
}
