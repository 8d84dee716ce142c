package ask

import (
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/godbus/dbus/v5"

	"github.com/postern/postern/e2e/testnet"
)

const (
	service    = "org.freedesktop.Notifications"
	objectPath = "/org/freedesktop/Notifications"
)

// busConfig is that of a session's bus, which also admits the test's own user and starts no service.
const busConfig = `<busconfig><type>session</type><listen>ADDRESS</listen><policy context="default">
	<allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>`

// startBus gives the user a session with a real dbus-daemon, and returns its address.
func (u *user) startBus() string {
	address := "unix:path=" + u.Mkdir("~/runtime") + "/bus"
	config := u.Write("~/bus.conf", strings.Replace(busConfig, "ADDRESS", address, 1))
	u.Host.Start(u.Command("dbus-daemon", "--nofork", "--print-address", "--config-file", config)).Await("guid=")
	u.Env = append(u.Env, "DBUS_SESSION_BUS_ADDRESS="+address)
	return address
}

// desktop is a notification server, whose buttons the test presses.
type desktop struct {
	t            *testing.T
	address      string
	conn         *dbus.Conn
	capabilities []string
	lastID       atomic.Uint32
	shown        chan notification
	closed       chan uint32
}

type notification struct {
	id          uint32
	sender      dbus.Sender
	title, body string
	actions     []string
}

func newDesktop(u *user, capabilities ...string) *desktop {
	d := &desktop{t: u.t, address: u.startBus(), capabilities: capabilities, shown: make(chan notification, 16), closed: make(chan uint32, 16)}
	d.conn = d.connect()
	testnet.Must(u.t, d.conn.Export(d, objectPath, service))
	_, err := d.conn.RequestName(service, dbus.NameFlagDoNotQueue)
	testnet.Must(u.t, err)
	return d
}

func (d *desktop) connect() *dbus.Conn {
	conn, err := dbus.Connect(d.address)
	testnet.Must(d.t, err)
	d.t.Cleanup(func() { conn.Close() })
	return conn
}

func (d *desktop) GetCapabilities() ([]string, *dbus.Error) { return d.capabilities, nil }

func (d *desktop) Notify(sender dbus.Sender, _ string, _ uint32, _, title, body string, actions []string, _ map[string]dbus.Variant, _ int32) (uint32, *dbus.Error) {
	id := d.lastID.Add(1)
	d.shown <- notification{id, sender, title, body, actions}
	return id, nil
}

func (d *desktop) CloseNotification(id uint32) *dbus.Error {
	d.closed <- id
	return nil
}

func receive[T any](t *testing.T, from chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(2 * time.Minute):
		t.Fatal("the desktop got no call")
	}
	return value
}

func (d *desktop) next() notification { return receive(d.t, d.shown) }

func (d *desktop) press(n notification, label string) {
	d.t.Helper()
	i := slices.Index(n.actions, label)
	if i < 1 {
		d.t.Fatalf("no button %q among %q", label, n.actions)
	}
	testnet.Must(d.t, d.conn.Emit(objectPath, service+".ActionInvoked", n.id, n.actions[i-1]))
}

func TestEachButtonAnswers(t *testing.T) {
	u := newUser(t)
	desktop := newDesktop(u, "actions", "body")
	for _, name := range []string{"once.test", "always.test", "never.test"} {
		u.Web(name, nil)
	}
	task := u.start("curl -sS https://once.test/ https://always.test/ 'http://never.test/a&b'")
	for _, label := range []string{"For this run", "Always in this project"} {
		desktop.press(desktop.next(), label)
	}
	last := desktop.next()
	if last.title != "Allow never.test:80?" || !strings.Contains(last.body, "/usr/bin/curl") || !strings.Contains(last.body, "GET /a&b") {
		t.Errorf("the notification is %+v", last)
	}
	desktop.press(last, "No")
	task.Wait().Want(0, "hello from once.test", "hello from always.test", "the user said no").Without("no desktop")
	u.wantAnswers("once.test:443 run", "always.test:443 always", "never.test:80 no")
	u.Postern("suggest").Want(0, "- once.test", "you said no").Without("- never.test")
	u.Boxed("curl -sS https://always.test/ https://once.test/").Want(6, "hello from always.test")
}

func TestOnlyTheServersButtonCounts(t *testing.T) {
	u := newUser(t)
	desktop := newDesktop(u, "actions")
	task := u.start("curl -sS http://new.test/")
	n := desktop.next()

	other := desktop.connect()
	addressed := &dbus.Message{Type: dbus.TypeSignal, Body: []any{n.id, "run"}, Headers: map[dbus.HeaderField]dbus.Variant{
		dbus.FieldPath:        dbus.MakeVariant(dbus.ObjectPath(objectPath)),
		dbus.FieldInterface:   dbus.MakeVariant(service),
		dbus.FieldMember:      dbus.MakeVariant("ActionInvoked"),
		dbus.FieldDestination: dbus.MakeVariant(string(n.sender)),
		dbus.FieldSignature:   dbus.MakeVariant(dbus.SignatureOf(n.id, "run")),
	}}
	testnet.Must(t, other.Send(addressed, nil).Err)
	testnet.Must(t, other.BusObject().Call("org.freedesktop.DBus.GetId", 0).Err) // the bus has now passed it on
	testnet.Must(t, desktop.conn.Emit(objectPath, service+".ActionInvoked", n.id+1, "run"))
	testnet.Must(t, desktop.conn.Emit(objectPath, service+".ActionInvoked", n.id, "default"))

	desktop.press(n, "No")
	task.Wait().Want(0, "the user said no")
	u.wantAnswers("new.test:80 no")
}

func TestTheTasksTextStaysTextAndAnAnswerElsewhereTakesItDown(t *testing.T) {
	u := newUser(t)
	desktop := newDesktop(u, "body-markup")
	host := "github.com." + strings.Repeat("a", 60) + ".evil.test"
	task := u.start(`name=$(printf '<b>x\nRequest: safe\033[2J'); cp /usr/bin/curl "$name"; "./$name" -sS 'http://` + host + `/&lt;'`)
	n := desktop.next()
	for _, want := range []string{`&lt;b&gt;x\nRequest: safe\x1b[2J`, "GET /&amp;lt;", host, "postern watch"} {
		if !strings.Contains(n.body, want) {
			t.Errorf("the body lacks %q: %s", want, n.body)
		}
	}
	if !strings.HasSuffix(n.title, "a.evil.test:80?") || strings.Contains(n.title, "github") || len(n.actions) > 0 {
		t.Errorf("the notification is %+v", n)
	}
	u.Postern("pending").Want(0, `<b>x\nRequest: safe\x1b[2J`)
	u.Postern("deny", "*.evil.test").Want(0)
	if id := receive(t, desktop.closed); id != n.id {
		t.Errorf("notification %d was closed, not %d", id, n.id)
	}
	task.Wait().Want(0).Without("\x1b")
}

func TestABusWithoutAServerIsNamed(t *testing.T) {
	u := newUser(t)
	u.startBus()
	task := u.start("curl -sS http://new.test/")
	task.Await("questions get no desktop notification: nothing on the session's D-Bus shows notifications")
	u.Postern("deny", "new.test").Want(0)
	task.Wait().Want(0)
}

func TestAFullScreenProgramGetsTheBellAndNoPrompt(t *testing.T) {
	u := newUser(t)
	master, terminal, err := pty.Open()
	testnet.Must(t, err)
	defer master.Close()
	defer terminal.Close()
	cmd := u.BoxedCommand(`printf '\033[?1049hdrawn'; read -r go; curl -s -o page http://new.test/; printf '\033[?1049l'`, "--ask", "--ask-timeout=10m")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr.Setctty = true
	task := u.Host.Start(cmd)
	var screen testnet.Buffer
	go func() { _, _ = io.Copy(&screen, master) }()
	awaitScreen := func(text string) {
		testnet.Eventually(t, text, func() bool { return strings.Contains(screen.String(), text) })
	}
	typeKeys := func(keys string) {
		_, err := master.WriteString(keys)
		testnet.Must(t, err)
	}

	awaitScreen("drawn")
	typeKeys("\n")
	awaitScreen("\a")
	awaitScreen("\x1b]9;Postern asks about new.test:80. ")
	typeKeys("y\nyes\n")
	awaitScreen("yes")
	if strings.Contains(screen.String(), "postern:") {
		t.Errorf("a notice tore the screen: %q", screen.String())
	}
	u.Postern("deny", "new.test").Want(0)
	task.Wait().Want(0)
	awaitScreen("questions get no desktop notification: this session has no D-Bus")
	u.wantAnswers("new.test:80 no")
}
