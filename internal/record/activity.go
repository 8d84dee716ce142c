package record

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/sys/safetext"
)

// ActivityFile is the stream of what ran. Records of earlier releases lack it.
const ActivityFile = "activity.jsonl"

// ActivityVersion is the format version in the "v" field of its lines.
const ActivityVersion = 1

const (
	// MaxCommand bounds the bytes of one program's arguments.
	MaxCommand = 4096
	// activitySizeCap is for each of the shares of activityKey.
	activitySizeCap = 32 << 20
)

// ActivityKind says what a line of activity.jsonl tells of.
type ActivityKind string

// The kinds.
const (
	ExecActivity ActivityKind = "exec"
	FileActivity ActivityKind = "file"
)

// Target says what kind of path a program went for.
type Target string

// The targets.
const (
	HiddenPath       Target = "hidden"
	CredentialFile   Target = "credential"
	CredentialFolder Target = "credential_folder" // the folder itself, such as ~/.aws
)

// Activity is one line of activity.jsonl. The task chooses all its text but Tool: escape it before display.
type Activity struct {
	V    int          `json:"v"`
	Seq  uint64       `json:"seq"`
	Time time.Time    `json:"time"`
	Kind ActivityKind `json:"kind"`
	// Tool names the tool in whose box it happened.
	Tool string `json:"tool,omitempty"`
	// ID numbers a program within its run, whatever its box. Folded repeats share one.
	ID uint64 `json:"id,omitempty"`
	// Parent is the ID of the program that started this one, or that went for the file.
	Parent uint64 `json:"parent,omitempty"`
	// Orphan marks a program that has no Parent because that had ended.
	Orphan  bool          `json:"orphan,omitempty"`
	Process event.Process `json:"process,omitzero"`
	Args    []string      `json:"args,omitempty"`
	Dir     string        `json:"dir,omitempty"`
	Path    string        `json:"path,omitempty"`
	Target  Target        `json:"target,omitempty"`
	// Expected marks an attempt by a program that reads such a path in its everyday work.
	Expected bool `json:"expected,omitempty"`
	// Overflow marks a line written past the size cap. It keeps only the kind, tool, target, Expected and count.
	Overflow bool   `json:"overflow,omitempty"`
	Count    uint64 `json:"count"`
}

// IsSuspect reports whether a program went for a credential file that is none of its business.
func (a Activity) IsSuspect() bool { return a.Target == CredentialFile && !a.Expected }

// Note appends a line of activity that counts once, or folds it into an equal one that was just written.
func (w *Writer) Note(a Activity) {
	key := keyOfActivity(a)
	w.activityLog.mu.Lock()
	defer w.activityLog.mu.Unlock()
	w.activityLog.add(key, event.Amounts{Count: 1})
}

// NewProgramID returns an Activity's ID that no other program of the run has.
func (w *Writer) NewProgramID() uint64 { return w.programs.Add(1) }

// Activities yields the lines written so far, as Events does.
func Activities(dir string) iter.Seq2[Activity, error] {
	return stream(dir, OpenActivity, func() bool { return false })
}

// FollowActivity is to Activities as Follow is to Events.
func FollowActivity(ctx context.Context, dir string, idle func()) iter.Seq2[Activity, error] {
	return stream(dir, OpenActivity, whileLive(ctx, dir, idle))
}

// OpenActivity is as OpenEvents.
func OpenActivity(dir string, offset int64) (*Reader[Activity], error) {
	return openStream(dir, ActivityFile, offset, decodeActivity)
}

func decodeActivity(line []byte) (Activity, error) {
	var a Activity
	err := json.Unmarshal(line, &a)
	switch {
	case a.V > ActivityVersion:
		return a, ErrNewer
	case err == nil && (a.V < 1 || a.Kind == ""):
		return a, errors.New("it is not a line of activity")
	}
	return a, err
}

// activityKey is an Activity without its number, time and count, and with the task's text clipped.
type activityKey struct {
	kind                             ActivityKind
	id, parent                       uint64
	process                          event.Process
	tool, dir, path                  string
	target                           Target
	isOrphan, isExpected, isOverflow bool
	// args has argSeparator between the arguments.
	args string
}

// argSeparator cannot be part of an argument.
const argSeparator = "\x00"

func keyOfActivity(a Activity) activityKey {
	return activityKey{
		kind:       a.Kind,
		id:         a.ID,
		parent:     a.Parent,
		process:    event.Process{PID: a.Process.PID, Exe: safetext.Clip(a.Process.Exe, maxText)},
		tool:       a.Tool,
		dir:        safetext.Clip(a.Dir, maxText),
		path:       safetext.Clip(a.Path, maxText),
		target:     a.Target,
		isOrphan:   a.Orphan,
		isExpected: a.Expected,
		args:       safetext.Clip(strings.Join(a.Args, argSeparator), MaxCommand),
	}
}

// share keeps a busy build from crowding out an attempt on a credential file.
func (k activityKey) share() string {
	if k.target == CredentialFile && !k.isExpected {
		return "suspect"
	}
	return string(k.kind)
}

func (k activityKey) pastCap() activityKey {
	return activityKey{kind: k.kind, tool: k.tool, target: k.target, isExpected: k.isExpected, isOverflow: true}
}

func (k activityKey) encode(seq uint64, amounts event.Amounts) ([]byte, error) {
	a := Activity{
		V: ActivityVersion, Seq: seq, Time: Now(), Kind: k.kind, Tool: k.tool,
		ID: k.id, Parent: k.parent, Orphan: k.isOrphan, Process: k.process, Dir: k.dir,
		Path: k.path, Target: k.target, Expected: k.isExpected,
		Overflow: k.isOverflow, Count: amounts.Count,
	}
	if k.args != "" {
		a.Args = strings.Split(k.args, argSeparator)
	}
	return json.Marshal(a)
}
