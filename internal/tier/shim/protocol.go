// Package shim is a tool's stand-in on a box's PATH. It asks the supervisor to start
// the real program in the tool's own box, and stays with it there. A call that no tool
// lists goes straight on to the real program.
//
// The shim has no authority. The supervisor knows the caller by the socket that it
// has connected to, and a caller that speaks for itself gains nothing.
package shim

import (
	"github.com/postern/postern/internal/sys/reexec"
	"github.com/postern/postern/internal/sys/wire"
)

// Role is the part that the binary plays in Main.
const Role reexec.Role = "postern-shim"

// Socket is where the supervisor listens, in each box's own /run.
const Socket = "/run/postern-tools.sock"

// Call is the first message to the supervisor.
type Call struct {
	Tool string
	// Command starts with the path of the real program.
	Command, Env []wire.Text
	Dir          wire.Text
	// Places are what the program, its folder and its arguments stand for.
	Places []Place
}

// Place is where a path leads in the caller's box.
type Place struct {
	Real wire.Text
	// Links are the symlinks on the way, in their order.
	Links []wire.Text `json:",omitempty"`
}

// Answer is one of the replies to a Call. After Ready, the socket carries the conversation of a boxinit.Process.
type Answer struct {
	// Note is for the caller's stderr, and more answers follow it.
	Note  string `json:",omitempty"`
	Error string `json:",omitempty"`
	Ready bool   `json:",omitempty"`
}

// Table tells a box's shims what to do.
type Table struct {
	Commands Commands
	// Inside names the tools whose grants the box has already. Their commands run where they are.
	Inside []string
}
