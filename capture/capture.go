// Package capture turns the packets that the kernel refused into events and a
// pcapng file. It only observes: the refusal never waits for it.
package capture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
	"golang.org/x/sys/unix"

	"github.com/postern/postern/event"
)

const (
	// maxPackets bounds the file to a few MiB; events count on past it.
	maxPackets = 50_000
	// settleDelay is how long after a packet the counters are compared.
	settleDelay = 400 * time.Millisecond
)

// Config connects a capture to the rest of a run. Only Processes and Stderr are optional.
type Config struct {
	// Log is a non-blocking socket that went through Subscribe. Each rule logs
	// with a prefix, which is the name of its counter.
	Log *os.File
	// Refused reads the rules' counters. NFLOG drops packets under load, and
	// these make up for them; each rule must count after it logs.
	Refused   func() (map[event.Proto]uint64, error)
	File      io.Writer
	Events    event.Sink
	Processes event.ProcessFinder
	// Stderr takes the stack of a panic that was recovered. Nil means os.Stderr.
	Stderr io.Writer
}

type capturer struct {
	Config
	file     *pcapgo.NgWriter
	buffer   []byte
	written  int
	reported map[event.Proto]uint64 // by counter
}

// Run records refused packets until ctx ends, and then those still queued.
// After an error the record is incomplete, and the run should stop.
func Run(ctx context.Context, config Config) error {
	file, err := pcapgo.NewNgWriterInterface(config.File,
		pcapgo.NgInterface{Name: "refused", LinkType: layers.LinkTypeRaw, SnapLength: snapLength, TimestampResolution: 9},
		pcapgo.NgWriterOptions{SectionInfo: pcapgo.NgSectionInfo{Application: "postern"}})
	if err != nil {
		return err
	}
	c := &capturer{Config: config, file: file, buffer: make([]byte, 16<<10), reported: make(map[event.Proto]uint64)}
	if err := c.flush(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = c.Log.SetReadDeadline(time.Now()) })()
	for ctx.Err() == nil {
		// Idle, this sleeps. From a packet on, it reads for a while and then settles.
		if err := c.read(ctx, time.Time{}, true); err != nil {
			return err
		}
		if err := c.read(ctx, time.Now().Add(settleDelay), false); err != nil {
			return err
		}
		if ctx.Err() == nil {
			if err := c.settle(); err != nil {
				return err
			}
		}
	}
	return c.settle()
}

// read records packets until the deadline, the end of ctx or, with once, the first of them.
func (c *capturer) read(ctx context.Context, deadline time.Time, once bool) error {
	raw, err := c.Log.SyscallConn()
	if err != nil {
		return err
	}
	if err := c.Log.SetReadDeadline(deadline); err != nil {
		return err
	}
	for ctx.Err() == nil {
		var receiveErr error
		err := raw.Read(func(fd uintptr) bool {
			receiveErr = c.receive(fd)
			return !errors.Is(receiveErr, unix.EAGAIN)
		})
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		}
		if err = errors.Join(err, receiveErr); err != nil || once {
			return err
		}
	}
	return nil
}

// receive records one datagram, or returns unix.EAGAIN.
func (c *capturer) receive(fd uintptr) error {
	n, err := unix.Read(int(fd), c.buffer)
	if errors.Is(err, unix.ENOBUFS) || errors.Is(err, unix.EINTR) {
		return nil
	}
	if err != nil {
		return err
	}
	eachLogged(c.buffer[:n], func(counter event.Proto, data []byte) {
		p, ok := decode(data)
		if !ok {
			return // the counters make up for it
		}
		c.reported[counter]++
		e := p.event()
		e.Process = c.Processes.Find(p.flow)
		c.Events.Emit(e)
		if c.written++; c.written <= maxPackets {
			// The writer is buffered and keeps its error for flush.
			_ = c.file.WritePacket(gopacket.CaptureInfo{Timestamp: time.Now(), CaptureLength: len(p.headers), Length: p.length}, p.headers)
		}
	})
	return nil
}

// settle reports what was counted but never logged. The counters are read
// first and the queue is emptied after, so nothing is reported twice.
func (c *capturer) settle() error {
	refused, err := c.Refused()
	if err != nil {
		return fmt.Errorf("read the packet counters: %w", err)
	}
	raw, err := c.Log.SyscallConn()
	if err != nil {
		return err
	}
	// More than the socket can queue, so that a flood cannot keep this loop going.
	const maxQueued = 2 * receiveBuffer / 256
	var receiveErr error
	err = raw.Control(func(fd uintptr) {
		for i := 0; i < maxQueued && receiveErr == nil; i++ {
			receiveErr = c.receive(fd)
		}
	})
	if err = errors.Join(err, receiveErr); err != nil && !errors.Is(err, unix.EAGAIN) {
		return err
	}
	for counter, count := range refused {
		if count > c.reported[counter] {
			e := refusal(counter, count-c.reported[counter])
			e.Detail = "counted by the kernel; too many to log one by one"
			c.Events.Emit(e)
			c.reported[counter] = count
		}
	}
	return c.flush()
}

func (c *capturer) flush() error {
	if err := c.file.Flush(); err != nil {
		return fmt.Errorf("cannot write the record: %w", err)
	}
	return nil
}
