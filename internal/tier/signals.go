// Package tier holds what the tiers share. A tier is one way to put a task
// behind a gateway, and each has a package below this one: run starts a box,
// attach takes a running container, and sidecar serves a compose service.
package tier

import (
	"context"
	"os"
	"os/signal"
	"slices"

	"golang.org/x/sys/unix"
)

// UntilSignalled returns a context that ends when Postern is asked to stop.
func UntilSignalled() (context.Context, context.CancelFunc) {
	SurviveClosedStderr()
	signals := append(NotIgnored(unix.SIGHUP, unix.SIGINT), unix.SIGTERM)
	return signal.NotifyContext(context.Background(), signals...)
}

// SurviveClosedStderr keeps a write to a closed pipe from ending Postern before
// its record is finished.
func SurviveClosedStderr() { signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE) }

// NotIgnored leaves out the signals that nohup and the like set to be ignored.
// Catching one of those would undo that.
func NotIgnored(signals ...os.Signal) []os.Signal {
	return slices.DeleteFunc(slices.Clone(signals), signal.Ignored)
}
