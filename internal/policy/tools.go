package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/ruleset"
)

// Tool is a set of commands that run in a box of their own, with a part of the run's grants.
// Policy.ForTool gives the policy of that box.
type Tool struct {
	Name string `json:"name"`
	// Commands are a program's name and any first arguments, with one space between the words.
	Commands []string    `json:"commands"`
	Presets  []string    `json:"presets,omitempty"`
	Network  ToolNetwork `json:"network,omitzero"`
	// Credentials are the variables of those of the run's credentials that the tool may use.
	Credentials []string        `json:"credentials,omitempty"`
	Filesystem  ToolFilesystem  `json:"filesystem,omitzero"`
	Environment ToolEnvironment `json:"environment,omitzero"`
	Localhost   Localhost       `json:"localhost,omitempty"`
	// Base is what the tool and its presets ask for, with the files that it gets. Loading works it out.
	Base *Policy `json:"-"`
}

// ToolNetwork is a tool's "network" section.
type ToolNetwork struct {
	Allow     []ruleset.Rule    `json:"allow,omitempty"`
	Deny      []ruleset.Pattern `json:"deny,omitempty"`
	HostPorts []uint16          `json:"host_ports,omitempty"`
}

// ToolFilesystem is a tool's "filesystem" section.
type ToolFilesystem struct {
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
	Hide  []string `json:"hide,omitempty"`
}

// ToolEnvironment is a tool's "environment" section.
type ToolEnvironment struct {
	// Pass names the caller's variables that the tool gets even if they may hold a secret.
	Pass []string `json:"pass,omitempty"`
}

// Localhost says whose localhost a tool has.
type Localhost string

// The values of a tool's localhost; the empty one means LocalhostOwn.
const (
	LocalhostOwn    Localhost = "own"
	LocalhostShared Localhost = "shared"
)

// Tool returns the tool of that name.
func (p Policy) Tool(name string) (Tool, error) {
	var names []string
	for _, tool := range p.Tools {
		if tool.Name == name {
			return tool, nil
		}
		names = append(names, tool.Name)
	}
	if len(names) == 0 {
		return Tool{}, fmt.Errorf("there is no tool %.60q, since the policy has no tools", name)
	}
	return Tool{}, fmt.Errorf("there is no tool %.60q; the policy has %s", name, strings.Join(names, ", "))
}

func (d *decoder) tools(n *yaml.Node) []Tool {
	var tools []Tool
	d.list(n, func(item *yaml.Node) {
		var t Tool
		d.mapping(item, "a tool", fields{
			"name":        one(d, &t.Name, parseToolName),
			"commands":    many(d, &t.Commands, parseToolCommand),
			"presets":     many(d, &t.Presets, parseName),
			"network":     func(n *yaml.Node) { d.toolNetwork(n, &t.Network) },
			"credentials": many(d, &t.Credentials, parseEnvName),
			"filesystem":  func(n *yaml.Node) { d.toolFilesystem(n, &t.Filesystem) },
			"environment": func(n *yaml.Node) {
				d.mapping(n, "a tool's environment", fields{"pass": many(d, &t.Environment.Pass, parseEnvName)})
			},
			"localhost": one(d, &t.Localhost, oneOf(LocalhostOwn, LocalhostShared)),
		})
		if t.Name == "" {
			d.fail(item, "a tool needs a name")
		}
		tools = append(tools, t)
	})
	return tools
}

func (d *decoder) toolNetwork(n *yaml.Node, network *ToolNetwork) {
	d.mapping(n, "a tool's network", fields{
		"allow": func(n *yaml.Node) {
			d.hostList(n, func(item *yaml.Node) { network.Allow = append(network.Allow, d.rule(item)) })
		},
		"deny":       hosts(d, &network.Deny),
		"host_ports": many(d, &network.HostPorts, parsePort),
	})
}

func (d *decoder) toolFilesystem(n *yaml.Node, files *ToolFilesystem) {
	d.mapping(n, "a tool's filesystem", fields{
		"read":  paths(d, &files.Read, parsePath),
		"write": paths(d, &files.Write, parsePath),
		"hide":  paths(d, &files.Hide, parseHidden),
	})
}

func parseToolName(text string) (string, error) {
	const longest = 40
	name := strings.ToLower(strings.TrimSpace(text))
	if !isPlainName(name) || len(name) > longest || strings.ContainsAny(name[:1], "-.") {
		return "", errors.New("a tool's name is a short word of letters, digits and dashes, such as install")
	}
	return name, nil
}

func parseToolCommand(text string) (string, error) {
	words := strings.Fields(text)
	switch {
	case len(words) == 0:
		return "", errors.New("the command is empty")
	case strings.Contains(words[0], "/") || strings.Trim(words[0], ".") == "":
		return "", errors.New("name the program as you type it, without a folder")
	case strings.ContainsAny(text, ",\x00"):
		return "", errors.New("a command has no commas; give each command an item of its own")
	case strings.ContainsAny(text, `*?"'$|&;<>`) || strings.Contains(words[0], "="):
		return "", errors.New("write a program and any first arguments as plain words; further arguments always match")
	}
	return strings.Join(words, " "), nil
}

// mergeTools unites the tools of one name, so that one source can add a host to another's tool.
func mergeTools(earlier, later []Tool) []Tool {
	merged := slices.Clone(earlier)
	for _, tool := range later {
		i := slices.IndexFunc(merged, func(other Tool) bool { return other.Name == tool.Name })
		if i < 0 {
			i = len(merged)
			merged = append(merged, Tool{Name: tool.Name})
		}
		merged[i].merge(tool)
	}
	slices.SortFunc(merged, func(a, b Tool) int { return strings.Compare(a.Name, b.Name) })
	return merged
}

func (t *Tool) merge(later Tool) {
	t.Commands = unite(t.Commands, later.Commands)
	t.Presets = unite(t.Presets, later.Presets)
	t.Network.merge(later.Network)
	t.Credentials = unite(t.Credentials, later.Credentials)
	t.Filesystem.Read = unite(t.Filesystem.Read, later.Filesystem.Read)
	t.Filesystem.Write = unite(t.Filesystem.Write, later.Filesystem.Write)
	t.Filesystem.Hide = unite(t.Filesystem.Hide, later.Filesystem.Hide)
	t.Environment.Pass = unite(t.Environment.Pass, later.Environment.Pass)
	t.Localhost = cmp.Or(later.Localhost, t.Localhost)
	t.Base = cmp.Or(later.Base, t.Base)
}

func (n *ToolNetwork) merge(later ToolNetwork) {
	n.Allow = uniteBy(n.Allow, later.Allow, DescribeRule)
	n.Deny = uniteBy(n.Deny, later.Deny, ruleset.Pattern.String)
	n.HostPorts = unite(n.HostPorts, later.HostPorts)
}

// written returns what the tool itself says, in the shape of a policy.
func (t Tool) written() Policy {
	return Policy{
		Presets:     t.Presets,
		Network:     Network{Allow: t.Network.Allow, Deny: t.Network.Deny, HostPorts: t.Network.HostPorts},
		Filesystem:  Filesystem{Read: t.Filesystem.Read, Write: t.Filesystem.Write, Hide: t.Filesystem.Hide},
		Environment: Environment{Pass: t.Environment.Pass},
	}
}

// describe returns a line for each thing that the tool says.
func (t Tool) describe() []string {
	lines := []string{"is a tool"}
	if len(t.Commands) > 0 {
		lines = []string{"runs " + strings.Join(t.Commands, ", ")}
	}
	for _, line := range t.written().Grants() {
		label, text, _ := strings.Cut(line, "  ")
		lines = append(lines, label+" "+strings.TrimSpace(text))
	}
	for _, name := range t.Credentials {
		lines = append(lines, "credential "+name)
	}
	if t.Localhost != "" {
		lines = append(lines, "localhost "+string(t.Localhost))
	}
	return lines
}

// validateTools checks that each command has one tool, and that no tool has more than the run.
func (p Policy) validateTools() error {
	toolOf := make(map[string]string)
	for _, tool := range p.Tools {
		if len(tool.Commands) == 0 {
			return fmt.Errorf("the tool %s has no commands; list them, as in `commands: [npm install]`", tool.Name)
		}
		for _, command := range tool.Commands {
			if other := toolOf[command]; other != "" {
				return fmt.Errorf("the tools %s and %s both list %q; keep it in one", other, tool.Name, command)
			}
			toolOf[command] = tool.Name
		}
		if _, err := p.ForTool(tool.Name); err != nil {
			return err
		}
	}
	return nil
}
