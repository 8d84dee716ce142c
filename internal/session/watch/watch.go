// Package watch is `postern watch`, a full-screen view of the live runs.
//
// Each run has a follower, which reads its record and its control channel and
// sends snapshots. One loop owns the board and the terminal, and never waits for
// a run, so a run that is suspended holds up nothing else.
//
// A task chooses much of what is shown, and when. All text is escaped on its way
// to the screen, and cursor.go keeps a key from reaching a row that was not meant.
package watch

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// refresh is how often runs are read and the screen is drawn.
const refresh = 250 * time.Millisecond

// Source says which runs to show.
type Source struct {
	// Runs is the folder in which new records appear, or "" to show only Dirs.
	Runs string
	// Dirs are records that are shown for as long as the view lasts.
	Dirs []string
}

// Run shows the view on the terminal until the user leaves it.
func Run(ctx context.Context, source Source, in, out *os.File) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer stop()
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	screen, err := openScreen(in, out)
	if err != nil {
		return err
	}
	defer screen.close()

	snapshots := make(chan snapshot)
	failure := make(chan error, 1)
	go func() { failure <- discover(ctx, source, snapshots) }()
	keys := readKeys(ctx, in)
	results := make(chan message)
	ticker := time.NewTicker(refresh)
	defer ticker.Stop()
	var b board
	var arrived []snapshot
	for {
		select {
		case s := <-snapshots:
			arrived = append(arrived, s)
			continue // it is drawn at the next tick, so many runs cause no more drawings than one
		case <-ctx.Done():
			return nil
		case err := <-failure:
			return err
		case <-resized:
			screen.forget()
		case <-ticker.C:
			if b.update(time.Now(), arrived...) {
				screen.ring()
			}
			arrived = nil
		case b.message = <-results:
		case pressed, open := <-keys:
			if !open || pressed == keyQuit {
				return nil
			}
			if chosen := b.press(pressed, time.Now()); chosen != nil {
				go func() { send(ctx, results, chosen.carryOut()) }()
			}
		}
		width, height := screen.size()
		if err := screen.draw(b.render(width, height, time.Now())); err != nil {
			return err
		}
	}
}

// send reports whether the value was taken before ctx ended.
func send[T any](ctx context.Context, to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}

// pause reports whether the time has passed before ctx ended.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}
