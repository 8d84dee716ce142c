package shim

import (
	"maps"
	"slices"
	"strings"

	"github.com/postern/postern/internal/policy"
)

// Command is one way to spell a command that a tool lists.
type Command struct {
	Tool      string
	Program   string
	Arguments []string `json:",omitempty"`
	// Bare matches only a call with no argument but options, and none of those asks for help.
	Bare bool `json:",omitempty"`
}

// Commands are those of all a policy's tools.
type Commands []Command

// otherSpellings holds what package managers take for the same command.
var otherSpellings = map[string]string{
	"npm install":         "add i in ins inst insta instal isnt isnta isntal isntall",
	"npm ci":              "clean-install ic install-clean isntall-clean",
	"npm update":          "up upgrade udpate",
	"npm uninstall":       "unlink remove rm r un",
	"npm rebuild":         "rb",
	"npm dedupe":          "ddp",
	"npm link":            "ln",
	"npm init":            "create innit",
	"npm install-test":    "it",
	"npm install-ci-test": "cit clean-install-test sit",
	"npm exec":            "x",
	"npm run":             "run-script rum urn",
	"npm test":            "t tst",
	"pnpm install":        "i",
	"pnpm update":         "up upgrade",
	"pnpm remove":         "rm uninstall un",
	"pnpm rebuild":        "rb",
	"pnpm link":           "ln",
	"pnpm install-test":   "it",
	"bun install":         "i",
	"bun add":             "a",
	"cargo build":         "b",
	"cargo check":         "c",
	"cargo doc":           "d",
	"cargo test":          "t",
	"cargo run":           "r",
}

// CommandsOf returns every spelling of the tools' commands. Those that are listed come first.
func CommandsOf(tools []policy.Tool) Commands {
	var listed, implied Commands
	for _, tool := range tools {
		for _, text := range tool.Commands {
			words := strings.Fields(text)
			command := Command{Tool: tool.Name, Program: words[0], Arguments: words[1:]}
			listed = append(listed, command)
			implied = append(implied, command.otherSpellings()...)
		}
	}
	return append(listed, implied...)
}

func (c Command) otherSpellings() Commands {
	var others Commands
	add := func(program string, first []string, rest []string) {
		others = append(others, Command{Tool: c.Tool, Program: program, Arguments: slices.Concat(first, rest)})
	}
	isPipModule := isPython(c.Program) && len(c.Arguments) >= 2 && c.Arguments[0] == "-m" && c.Arguments[1] == "pip"
	switch {
	case isPipModule:
		c.Arguments = c.Arguments[2:]
		fallthrough
	case c.Program == "pip" || c.Program == "pip3":
		for _, version := range []string{"", "3"} {
			add("pip"+version, nil, c.Arguments)
			add("python"+version, []string{"-m", "pip"}, c.Arguments)
		}
	case c.Program == "yarn" && slices.Equal(c.Arguments, []string{"install"}):
		others = append(others, Command{Tool: c.Tool, Program: c.Program, Bare: true})
	case len(c.Arguments) > 0:
		for word := range strings.FieldsSeq(otherSpellings[c.Program+" "+c.Arguments[0]]) {
			add(c.Program, []string{word}, c.Arguments[1:])
		}
	}
	return others
}

func isPython(program string) bool { return program == "python" || program == "python3" }

// family returns python3 for python3.13 and pip3 for pip3.13, and any other name as it is.
func family(program string) string {
	name, minor, _ := strings.Cut(program, ".")
	if (name == "python3" || name == "pip3") && strings.Trim(minor, "0123456789") == "" {
		return name
	}
	return program
}

// Programs returns the name of each program once.
func (commands Commands) Programs() []string {
	programs := make(map[string]bool)
	for _, c := range commands {
		programs[c.Program] = true
	}
	return slices.Sorted(maps.Keys(programs))
}

// Match returns the tool that a call belongs to, or "". The command with the most words wins.
func (commands Commands) Match(program string, arguments []string) string {
	tool, most := "", -1
	for _, c := range commands {
		isProgram := c.Program == program || c.Program == family(program)
		if isProgram && len(c.Arguments) > most && c.matches(arguments) {
			tool, most = c.Tool, len(c.Arguments)
		}
	}
	return tool
}

func (c Command) matches(arguments []string) bool {
	switch {
	case c.Program == "yarn" && len(arguments) > 2 && arguments[0] == "workspace" && c.matches(arguments[2:]):
		return true // as in `yarn workspace app add left-pad`
	case c.Bare:
		return isBare(arguments)
	case isPython(family(c.Program)):
		return startsWith(splitModule(arguments), c.Arguments)
	}
	return startsWith(arguments, c.Arguments)
}

// startsWith reports whether the words come first among the arguments, apart from options. Only the
// program knows whether the word after an option is its value, so that word is tried both ways.
func startsWith(arguments, words []string) bool {
	mayBeValue := false
	for _, argument := range arguments {
		switch {
		case len(words) == 0:
			return true
		case argument == words[0]:
			words = words[1:]
			mayBeValue = false
		case isOption(argument):
			mayBeValue = takesValue(argument)
		case !mayBeValue, argument == "run", argument == "run-script", argument == "exec": // `npm -s run ci` runs a script
			return false
		default:
			mayBeValue = false
		}
	}
	return len(words) == 0
}

// isOption counts a toolchain too, as in `cargo +nightly build`.
func isOption(argument string) bool {
	return strings.HasPrefix(argument, "-") || strings.HasPrefix(argument, "+")
}

func takesValue(option string) bool {
	return strings.HasPrefix(option, "-") && option != "--" && !strings.Contains(option, "=")
}

// isBare knows which of Yarn's options take a value, since `yarn -s build` is no install.
func isBare(arguments []string) bool {
	withValue := []string{"--cwd", "--registry", "--modules-folder", "--cache-folder", "--mutex", "--network-timeout", "--network-concurrency"}
	for i, argument := range arguments {
		isValue := i > 0 && slices.Contains(withValue, arguments[i-1])
		if !isValue && (!isOption(argument) || slices.Contains([]string{"-v", "--version", "-h", "--help"}, argument)) {
			return false
		}
	}
	return true
}

// splitModule spells Python's -mpip and -Im pip as -m pip. It drops the options before a module or a script.
func splitModule(arguments []string) []string {
	for i, argument := range arguments {
		isValue := i > 0 && slices.Contains([]string{"-W", "-X"}, arguments[i-1])
		if isValue {
			continue
		}
		flags, isOption := strings.CutPrefix(argument, "-")
		rest := strings.TrimLeft(flags, "bBdEiIOPqsSuvx")
		module, isModule := strings.CutPrefix(rest, "m")
		switch {
		case !isOption || flags == "":
			return arguments[i:]
		case strings.HasPrefix(rest, "c"):
			return []string{"-c"}
		case isModule && module == "":
			return slices.Concat([]string{"-m"}, arguments[i+1:])
		case isModule:
			return slices.Concat([]string{"-m", module}, arguments[i+1:])
		}
	}
	return arguments
}
