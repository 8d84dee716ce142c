package agentsetup

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/settings"
	"github.com/postern/postern/internal/sys/atomicfile"
)

// Each project has its own copy of a login, in the file where its agent wants it. No file is
// shared between boxes. Postern compares each copy with the one in its store, and carries the
// changed one over, field by field. Agents renew their tokens, so this goes on during a run.
//
// Postern cannot tell the user's login from one that a task has written. So only an agent's first
// login is shared, and after that its renewals and its logout. Any other stays with its project.

// login ties one file of a kept folder to its copy in the store.
type login struct {
	policy.LoginFile
	preset    string
	folder    *keptFolder
	name      string
	storeFile string
	workspace string
	// isFirst says that this run is the one that makes the agent's first login, which takes several writes.
	// The logins of one agent share it.
	isFirst *bool
	// change says what has last become of the login that the user should know, or is "".
	change string
	// seen holds the times of change of the two copies, from before they were last compared.
	seen [2]time.Time
}

// sharedLogin is the copy in the store.
type sharedLogin struct {
	Fields settings.Tree `json:"fields"`
	// Workspace is where a task last changed it.
	Workspace string `json:"workspace"`
	// Renewed holds the fields that the last renewal replaced.
	Renewed settings.Tree `json:"renewed,omitempty"`
}

// addLogins gives the project the logins that the agent has made anywhere, and reports whether there is one.
func (s *Setup) addLogins(agent *policy.Agent) (isLoggedIn bool, err error) {
	if s.inputs.Disposable {
		return s.findOwnLogins(agent)
	}
	isFirst := new(bool)
	for _, file := range agent.Logins {
		folder, name := s.keptAt(file.Path)
		if folder == nil {
			continue
		}
		l := &login{
			LoginFile: file, preset: agent.Preset, folder: folder, name: name, workspace: s.inputs.Workspace, isFirst: isFirst,
			storeFile: filepath.Join(s.store, "login-"+agent.Preset+"-"+strings.TrimPrefix(filepath.Base(name), ".")),
		}
		if !folder.exists(name) { // a folder that has been cleared is no logout
			delete(folder.state.Logins, name)
		}
		hadShared := l.common() != ""
		shared, err := l.reconcile()
		if err != nil {
			return false, err
		}
		switch {
		case l.change != "":
			s.noteChange("%s", l.change)
			l.change = ""
		case !hadShared && l.common() != "" && !s.inputs.Policy.NoCredentials:
			s.note("this project takes the login for %s as a task in %s left it", l.preset, shared.Workspace)
		}
		if s.inputs.Policy.NoCredentials {
			if err := l.withdraw(); err != nil {
				return false, err
			}
			continue
		}
		s.logins = append(s.logins, l)
		isLoggedIn = isLoggedIn || len(shared.Fields) > 0
	}
	*isFirst = false // a login that an earlier run left gives this run no say
	return isLoggedIn, nil
}

// findOwnLogins is for a disposable run, which has only a login that was made in a run that it resumes.
// --no-credentials takes that out of this run's copy.
func (s *Setup) findOwnLogins(agent *policy.Agent) (isLoggedIn bool, err error) {
	for _, file := range agent.Logins {
		folder, name := s.keptAt(file.Path)
		if folder == nil {
			continue
		}
		l := &login{LoginFile: file, folder: folder, name: name}
		content, _ := l.readFile()
		switch {
		case len(l.fieldsOf(content)) == 0:
		case s.inputs.Policy.NoCredentials:
			err = errors.Join(err, l.replace(content, nil))
		default:
			isLoggedIn = true
		}
	}
	return isLoggedIn, err
}

// LoginChanges says what became of the logins while the task ran. Call it after the last ShareLogins.
func (s *Setup) LoginChanges() (changes []string) {
	for _, l := range s.logins {
		if l.change != "" {
			changes = s.addLine(changes, l.change)
		}
	}
	return changes
}

// ShareLogins passes on the logins that have changed, here or in another project.
func (s *Setup) ShareLogins() error {
	if !slices.ContainsFunc(s.logins, func(l *login) bool { return l.timesOfChange() != l.seen }) {
		return nil
	}
	return s.withStore(func() (failure error) {
		for _, l := range s.logins {
			_, err := l.reconcile()
			failure = errors.Join(failure, err)
		}
		return failure
	})
}

// reconcile brings the project's copy and the store's into line, and returns the latter.
func (l *login) reconcile() (sharedLogin, error) {
	l.seen = l.timesOfChange()
	var shared sharedLogin
	if err := readJSON(l.storeFile, &shared); err != nil {
		return shared, err
	}
	file, isWhole := l.readFile()
	if !isWhole {
		return shared, nil
	}
	own := l.fieldsOf(file)
	common := l.common()
	if *l.isFirst && l.seen[1].IsZero() { // the agent's other file has begun the store anew, so this is no logout
		common = ""
	}
	changedHere := digest(own) != common
	changedElsewhere := digest(shared.Fields) != common
	renewedInBoth := common != "" && common == digest(shared.Renewed) && isRenewal(shared.Renewed, own, time.Now())
	var err error
	switch {
	case digest(own) == digest(shared.Fields):
	case !changedHere || renewedInBoth || changedElsewhere && len(own) == 0:
		err = l.replace(file, shared.Fields)
	case !changedElsewhere && l.mayShare(shared.Fields, own):
		shared, err = l.share(shared.Fields, own)
	default:
		l.keepApart()
		return shared, nil
	}
	if err == nil {
		l.folder.state.Logins[l.name] = digest(shared.Fields)
	}
	return shared, err
}

// ownLogin stands in the place of a digest once the user has been told that the project has a login of its own.
const ownLogin = "own"

// common returns the digest of the login that the project last had in common with the others, or "".
func (l *login) common() string {
	if l.folder.state.Logins[l.name] == ownLogin {
		return ""
	}
	return l.folder.state.Logins[l.name]
}

// mayShare reports whether the project's login may take the place of the shared one.
func (l *login) mayShare(shared, own settings.Tree) bool {
	stored, err := fs.Glob(os.DirFS(filepath.Dir(l.storeFile)), filepath.Base(l.storePattern()))
	if err == nil && len(stored) == 0 {
		*l.isFirst = true
	}
	return *l.isFirst || isRenewal(shared, own, time.Now())
}

// share stores the project's login for the other projects.
func (l *login) share(earlier, own settings.Tree) (sharedLogin, error) {
	shared := sharedLogin{Fields: own, Workspace: l.workspace}
	switch {
	case len(own) == 0:
		l.change = fmt.Sprintf("a task here logged out of %s, and so your other projects are logged out too", l.preset)
	case len(earlier) == 0:
		l.change = fmt.Sprintf("the login for %s that was made here now serves all your projects; if you made none, log out in a box", l.preset)
	case len(settings.Missing(own, earlier)) == 0:
		shared.Renewed = earlier
	}
	text, err := json.Marshal(shared)
	if err != nil {
		return shared, err
	}
	return shared, atomicfile.Write(l.storeFile, text, atomicfile.Options{Durable: true})
}

// keepApart leaves the project with a login of its own, and says so when it is new.
func (l *login) keepApart() {
	if l.folder.state.Logins[l.name] != ownLogin {
		l.change = fmt.Sprintf("this project has another login for %s than the one that your projects share; if you made it, "+
			"and want it in all of them, run `rm %s` and start here again", l.preset, l.storePattern())
	}
	l.folder.state.Logins[l.name] = ownLogin
}

// storePattern matches the store's files for all the agent's logins.
func (l *login) storePattern() string {
	return filepath.Join(filepath.Dir(l.storeFile), "login-"+l.preset+"-*")
}

// readFile returns false for a file that the agent may be in the middle of writing.
func (l *login) readFile() (settings.Tree, bool) {
	file, err := l.folder.readSettings(l.name)
	info, statErr := l.folder.root.Stat(l.name)
	isBeingWritten := statErr == nil && info.Size() == 0 && time.Since(info.ModTime()) < time.Minute
	return file, err == nil && !isBeingWritten
}

// timesOfChange returns the project's and the store's. An absent file has the zero time.
func (l *login) timesOfChange() (times [2]time.Time) {
	if info, err := l.folder.root.Stat(l.name); err == nil {
		times[0] = info.ModTime()
	}
	if info, err := os.Stat(l.storeFile); err == nil {
		times[1] = info.ModTime()
	}
	return times
}

// replace gives the project's file another login, and leaves the rest of it alone.
func (l *login) replace(file, fields settings.Tree) error {
	settings.Subtract(file, l.fieldsOf(file))
	settings.Overlay(file, l.fieldsOf(fields))
	if len(file) == 0 {
		return l.folder.explain(l.folder.root.Remove(l.name))
	}
	return l.folder.writeSettings(l.name, file)
}

// withdraw takes the shared login out of the project's file, until a later start puts it back.
func (l *login) withdraw() error {
	file, _ := l.readFile()
	own := l.fieldsOf(file)
	switch digest(own) {
	case "":
		return nil
	case l.folder.state.Logins[l.name]:
		delete(l.folder.state.Logins, l.name)
		return l.replace(file, nil)
	}
	return fmt.Errorf("--no-credentials is set, but this project has a login of its own in %s; log out in a box first, or add --disposable", l.Path)
}

// fieldsOf returns the part of a file that may pass between projects.
func (l *login) fieldsOf(file settings.Tree) settings.Tree {
	const maxTables = 50
	fields := l.plainFields(file)
	for _, key := range settings.Keys(file) {
		isListed := slices.Contains(l.Tables, key) || slices.Contains(l.Tables, "*") && isMadeOf(key, "-_")
		if table := l.plainFields(settings.Table(file, key)); isListed && len(table) > 0 && len(fields) < maxTables {
			fields[key] = table
		}
	}
	return fields
}

// plainFields returns a table's listed fields, or none if one of them could mean more than a token.
func (l *login) plainFields(table settings.Tree) settings.Tree {
	fields := settings.Pick(table, l.Fields...)
	for _, value := range fields {
		if !isPlain(value) {
			return settings.Tree{}
		}
	}
	return fields
}

// isPlain is false for a text with "!", "$" or braces, by which agents run commands and read variables and files.
func isPlain(value any) bool {
	const maxItems = 50
	switch value := value.(type) {
	case json.Number:
		return isMadeOf(value.String(), "+-.")
	case string:
		return isMadeOf(value, "-_.~+/=:@ ")
	case []any:
		return len(value) <= maxItems && !slices.ContainsFunc(value, func(item any) bool {
			_, isText := item.(string)
			return !isText || !isPlain(item)
		})
	}
	return false
}

// isMadeOf reports whether a text is short, and has only letters, digits and these marks.
func isMadeOf(text, marks string) bool {
	const maxLength = 16 << 10
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	return len(text) <= maxLength && strings.Trim(text, alphanumeric+marks) == ""
}

// digest is "" for no login.
func digest(fields settings.Tree) string {
	if len(fields) == 0 {
		return ""
	}
	text, _ := json.Marshal(fields) // it came from JSON
	return fmt.Sprintf("%x", sha256.Sum256(text))
}
