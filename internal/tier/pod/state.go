package pod

import (
	"context"
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/postern/postern/internal/gateway/inspect/ca"
	"github.com/postern/postern/internal/gateway/inspect/model"
	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/session/control"
	"github.com/postern/postern/internal/sys/atomicfile"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/xdg"
)

// The files of the state folder. A change to a format takes a new name. testdata/state has a sample of each.
const (
	resolvConfFile = "resolv-v1.conf"
	configMapFile  = "configmap-v1.json"
	keyFile        = "authority-v1.der"
	addressesFile  = "addresses" // it has a version of its own
	allowedFile    = "allowed-v1.json"
	budgetsFile    = "budgets-v1.json"
)

// home is the gateway's, as in the image.
const home = "/"

// state is the volume in which one of a pod's gateways leaves things for the next.
type state struct{ dir string }

func (s *state) path(name string) string { return filepath.Join(s.dir, name) }

// settle makes the folder Postern's own state folder, as it is for a command that `kubectl exec` starts in the image.
func (s *state) settle() (xdg.Dirs, error) {
	err := errors.Join(
		os.Setenv("HOME", home),
		os.Setenv("XDG_STATE_HOME", filepath.Dir(s.dir)),
		os.Setenv("XDG_CACHE_HOME", s.dir)) // Large model requests wait there.
	if err != nil {
		return xdg.Dirs{}, err
	}
	dirs, err := xdg.Find()
	if err != nil {
		return xdg.Dirs{}, err
	}
	sockets := control.SocketFolder(dirs)
	if err := errors.Join(os.RemoveAll(sockets), os.Mkdir(sockets, 0o700)); err != nil {
		return xdg.Dirs{}, cure.With(fmt.Errorf("the gateway has no state volume: %w", err),
			"This command runs in a pod, to which `postern kube inject` adds it")
	}
	return dirs, nil
}

// placeRecords returns the folder for the records of the pod's gateways. It is on the user's volume, if
// that is mounted. Other pods may share the volume, and a later one may have the same name.
func (s *state) placeRecords(volume string, pod kube.Pod) (string, error) {
	runs := xdg.Dirs{State: s.dir}.Runs()
	if _, err := os.Stat(volume); errors.Is(err, fs.ErrNotExist) {
		return runs, nil
	}
	own := filepath.Join(volume, pod.Namespace+"_"+pod.Name+"_"+pod.UID)
	err := os.MkdirAll(own, 0o750)
	if err == nil {
		err = unix.Access(own, unix.W_OK)
	}
	if err != nil {
		return "", cure.With(fmt.Errorf("cannot write to the record's volume: %w", err),
			"Give the pod a securityContext.fsGroup, or let the user %d write to the volume", os.Getuid())
	}
	if err := os.Symlink(own, runs); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return own, nil
}

// once returns a file's content, which the pod's first gateway gets from create.
func (s *state) once(name string, create func() ([]byte, error)) ([]byte, error) {
	content, err := os.ReadFile(s.path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		return content, err
	}
	content, err = create()
	if err != nil {
		return nil, err
	}
	return content, atomicfile.Write(s.path(name), content, atomicfile.Options{Durable: true})
}

// resolvConf returns the file as it was before any task ran. A root task can write to it, and would choose the gateway's name server.
func (s *state) resolvConf(path string) ([]byte, error) {
	return s.once(resolvConfFile, func() ([]byte, error) { return os.ReadFile(path) })
}

func (s *state) authorityKey() (*ecdsa.PrivateKey, error) {
	encoded, err := s.once(keyFile, func() ([]byte, error) {
		key, err := ca.NewKey()
		if err != nil {
			return nil, err
		}
		return x509.MarshalECPrivateKey(key)
	})
	if err != nil {
		return nil, err
	}
	return x509.ParseECPrivateKey(encoded)
}

func (s *state) openAddresses() (*os.File, error) {
	return os.OpenFile(s.path(addressesFile), os.O_RDWR|os.O_CREATE, 0o600)
}

// readJSON returns the zero value for a file that no gateway has written yet.
func readJSON[T any](path string) (T, error) {
	var value T
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	if err == nil {
		err = json.Unmarshal(content, &value)
	}
	if err != nil {
		return value, cure.With(fmt.Errorf("cannot read %s: %w", path, err), "Delete the pod, so that it starts afresh")
	}
	return value, nil
}

func writeList[T any](path string, list []T) error {
	content, err := json.Marshal(list)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, content, atomicfile.Options{Durable: true})
}

// keepChange is session.Pod.Keep.
func (s *state) keepChange(change control.Change) error {
	if change.Save {
		return cure.With(errors.New("a pod has no project to save for"), "Leave out --save, and add the rule to the workload's policy")
	}
	if len(change.HostPorts)+len(change.Publish) > 0 {
		return cure.With(errors.New("a pod has no host ports, and publishes none"), "Use a Service")
	}
	earlier, err := readJSON[[]string](s.path(allowedFile))
	if err != nil {
		return err
	}
	additions, err := change.Additions()
	if err != nil {
		return err
	}
	rules := slices.Clone(earlier)
	for _, addition := range additions {
		rule := addition.Allow.String()
		if !slices.Contains(rules, rule) {
			rules = append(rules, rule)
		}
	}
	if len(rules) == len(earlier) {
		return nil
	}
	return writeList(s.path(allowedFile), rules)
}

// resume gives a session the rules that were added in earlier ones, and what those have spent of the token budgets.
func (s *state) resume(ctx context.Context, next *session.Session) error {
	spent, err := readJSON[[]model.Spending](s.path(budgetsFile))
	if err != nil {
		return err
	}
	next.Inspection.ResumeSpending(spent)
	rules, err := readJSON[[]string](s.path(allowedFile))
	for _, rule := range rules {
		_, err := next.Change(ctx, control.Change{Allow: []string{rule}, Source: "postern allow, before the gateway started again"})
		if err != nil { // The gateway's image has changed.
			next.Console.Warn("the rule %s, which was added to this pod, no longer applies: %v", rule, err)
		}
	}
	return err
}

// followBudgets stores what has been spent, soon after each change and when stop is called.
// Otherwise a task that makes its gateway crash would get its budget again.
func (s *state) followBudgets(spending func() []model.Spending, warn func(error)) (stop func()) {
	const interval = 250 * time.Millisecond
	stored := spending()
	if len(stored) == 0 {
		return func() {}
	}
	store := func() {
		now := spending()
		if slices.Equal(now, stored) {
			return
		}
		stored = now
		if err := writeList(s.path(budgetsFile), now); err != nil {
			warn(fmt.Errorf("cannot store what the token budgets have spent: %w", err))
		}
	}
	stopping := make(chan struct{})
	ticks := time.Tick(interval)
	go func() {
		for {
			select {
			case <-ticks:
				store()
			case stopping <- struct{}{}:
				return
			}
		}
	}()
	return func() {
		<-stopping
		store()
	}
}
