// Package desktop shows a notification with buttons, through the session's
// D-Bus and the Desktop Notifications Specification.
package desktop

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	service    = "org.freedesktop.Notifications"
	objectPath = "/org/freedesktop/Notifications"

	// showTimeout bounds all that comes before the notification is on the screen.
	showTimeout = 10 * time.Second
	// withdrawTimeout bounds how long a desktop that hangs holds up the end of a run.
	withdrawTimeout = time.Second
)

// Notification is plain text. Servers disagree on markup in a Title, so that must have no <, > or &.
type Notification struct {
	Title, Body string
	Buttons     []Button
	// WithoutButtons is added to the body where the server shows none.
	WithoutButtons string
}

// Button is one choice.
type Button struct {
	Key, Label string
}

// Show keeps a notification on the screen until the user acts on it or ctx ends.
// It returns the key of the button that the user pressed, or else "".
func (b Bus) Show(ctx context.Context, n Notification) (key string, err error) {
	if b.err != nil {
		return "", b.err
	}
	// The connection outlasts ctx for a moment, to take the notification down.
	connected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	defer disconnect()
	unwatch := context.AfterFunc(ctx, func() { time.AfterFunc(withdrawTimeout, disconnect) })
	defer unwatch()

	patience := time.AfterFunc(showTimeout, disconnect)
	s, err := show(connected, b.address, n)
	if !patience.Stop() {
		return "", fmt.Errorf("the desktop did not answer within %s", showTimeout)
	}
	if err != nil {
		return "", err
	}
	defer s.server.Call(service+".CloseNotification", 0, s.id)
	return s.awaitButton(ctx, n.Buttons), nil
}

// shown is a notification on the screen.
type shown struct {
	// server is addressed by its unique name, which no other client of the bus can take.
	server  dbus.BusObject
	id      uint32
	signals chan *dbus.Signal
}

// show makes a connection, which lasts as long as ctx, and sends the notification.
func show(ctx context.Context, address string, n Notification) (*shown, error) {
	conn, err := dbus.Connect(address, dbus.WithContext(ctx), dbus.WithSignalHandler(dbus.NewSequentialSignalHandler()))
	if err != nil {
		return nil, fmt.Errorf("cannot reach the session's D-Bus: %w", err)
	}
	// This call also starts a server that the bus knows how to start.
	var capabilities []string
	if err := conn.Object(service, objectPath).Call(service+".GetCapabilities", 0).Store(&capabilities); err != nil {
		return nil, fmt.Errorf("nothing on the session's D-Bus shows notifications: %w", err)
	}
	var owner string
	if err := conn.BusObject().Call("org.freedesktop.DBus.GetNameOwner", 0, service).Store(&owner); err != nil {
		return nil, fmt.Errorf("the notification server has gone: %w", err)
	}
	s := &shown{server: conn.Object(owner, objectPath), signals: make(chan *dbus.Signal)}
	conn.Signal(s.signals)
	if err := conn.AddMatchSignal(dbus.WithMatchSender(owner), dbus.WithMatchInterface(service)); err != nil {
		return nil, fmt.Errorf("cannot listen to the notification server: %w", err)
	}
	if err := s.notify(n, capabilities); err != nil {
		return nil, fmt.Errorf("the notification server refused: %w", err)
	}
	return s, nil
}

func (s *shown) notify(n Notification, capabilities []string) error {
	const (
		replacesNone = uint32(0)
		neverExpires = int32(0)
		critical     = byte(2) // Desktops hide any other after a few seconds, while the program still waits.
	)
	body := n.Body
	var actions []string
	if slices.Contains(capabilities, "actions") {
		for _, button := range n.Buttons {
			actions = append(actions, button.Key, button.Label)
		}
	} else if n.WithoutButtons != "" {
		body += "\n" + n.WithoutButtons
	}
	if slices.Contains(capabilities, "body-markup") {
		// The specification's markup is a small part of XML, so only named entities are safe.
		body = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(body)
	}
	hints := map[string]dbus.Variant{"urgency": dbus.MakeVariant(critical)}
	return s.server.Call(service+".Notify", 0, "Postern", replacesNone, "dialog-question", n.Title, body, actions, hints, neverExpires).Store(&s.id)
}

// awaitButton returns "" if the notification is dismissed, the bus goes away, or ctx ends.
func (s *shown) awaitButton(ctx context.Context, buttons []Button) string {
	for {
		var signal *dbus.Signal
		select {
		case signal = <-s.signals:
		case <-ctx.Done():
		}
		if signal == nil {
			return ""
		}
		if !s.isAbout(signal) {
			continue
		}
		if signal.Name == service+".NotificationClosed" {
			return ""
		}
		key, _ := signal.Body[1].(string)
		isButton := slices.ContainsFunc(buttons, func(button Button) bool { return button.Key == key })
		if signal.Name == service+".ActionInvoked" && isButton {
			return key
		}
	}
}

// isAbout checks the sender too, because a signal that is addressed to this connection passes every match rule.
func (s *shown) isAbout(signal *dbus.Signal) bool {
	if signal.Sender != s.server.Destination() || len(signal.Body) != 2 {
		return false
	}
	id, _ := signal.Body[0].(uint32)
	return id == s.id
}
