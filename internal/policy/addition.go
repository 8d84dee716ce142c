package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/ruleset"
)

// Addition is one grant of `postern allow`, for a live run or saved for a project.
// It has one of Allow, HostPort and Publish. Its JSON form is stored.
type Addition struct {
	Allow    ruleset.Pattern `json:"allow,omitzero"`
	HostPort uint16          `json:"host_port,omitempty"`
	Publish  Publish         `json:"publish,omitzero"`
	// Tool gets the grant as well as the run, since a tool never has more than the run.
	Tool string `json:"tool,omitempty"`
}

// ParseAdditions reads rules and ports as they were typed. Each text may be a comma list.
func ParseAdditions(rules, hostPorts, publish []string, tool string) ([]Addition, error) {
	if tool != "" && len(publish) > 0 {
		return nil, cure.With(errors.New("only the run's own box can publish a port"), "Leave out --tool")
	}
	tool = strings.ToLower(tool)
	var additions []Addition
	for _, text := range splitHostFlag(rules) {
		rule, err := ParseRule(text)
		if err != nil {
			return nil, fmt.Errorf("%.100q: %w", text, err)
		}
		additions = append(additions, Addition{Allow: rule.Pattern, Tool: tool})
	}
	var err error
	for _, port := range parseFlag(&err, "host-port", splitCommas(hostPorts), parsePort) {
		additions = append(additions, Addition{HostPort: port, Tool: tool})
	}
	for _, port := range parseFlag(&err, "publish", splitCommas(publish), parsePublish) {
		additions = append(additions, Addition{Publish: port, Tool: tool})
	}
	if err != nil {
		return nil, err
	}
	return appendNew(nil, additions), nil
}

// appendNew keeps the order, and leaves out what is there already.
func appendNew(additions, more []Addition) []Addition {
	for _, addition := range more {
		if !slices.Contains(additions, addition) {
			additions = append(additions, addition)
		}
	}
	return additions
}

// IsRule reports whether the addition is a rule for hosts, and not a port.
func (a Addition) IsRule() bool { return a.Allow != ruleset.Pattern{} }

// String returns the arguments of `postern allow` that make the addition, ready for a shell.
func (a Addition) String() string {
	var text string
	switch {
	case a.IsRule():
		text = safetext.ShellWord(a.Allow.String())
	case a.HostPort != 0:
		text = "--host-port " + strconv.Itoa(int(a.HostPort))
	case a.Publish.Host == a.Publish.Box:
		text = "--publish " + strconv.Itoa(int(a.Publish.Host))
	default:
		text = fmt.Sprintf("--publish %d:%d", a.Publish.Host, a.Publish.Box)
	}
	if a.Tool != "" {
		text += " --tool " + safetext.ShellWord(a.Tool)
	}
	return text
}

// With returns a merged policy with more grants, or an error if one of them could not
// take effect or would lift a limit. It changes no copy of the policy.
func (p Policy) With(additions ...Addition) (Policy, error) {
	for _, addition := range additions {
		var err error
		p, err = p.withOne(addition)
		if err != nil && len(additions) > 1 {
			return Policy{}, fmt.Errorf("nothing was added, because of %s: %w", addition, err)
		}
		if err != nil {
			return Policy{}, err
		}
	}
	return p, nil
}

func (p Policy) withOne(addition Addition) (Policy, error) {
	if addition.Tool != "" {
		return p.withToolGrant(addition)
	}
	err := p.addToRun(addition)
	return p, err
}

func (p *Policy) addToRun(addition Addition) error {
	switch {
	case addition.IsRule():
		p.Network.AddRule(ruleset.Rule{Pattern: addition.Allow})
		return checkAmendment(*p, addition.Allow)
	case addition.HostPort != 0:
		return p.addHostPort(addition.HostPort)
	}
	return p.addPublished(addition.Publish)
}

// withToolGrant widens a tool and the run. If the run has the host already, with limits
// that cannot be lifted, only the tool is widened, and it gets those limits too.
func (p Policy) withToolGrant(addition Addition) (Policy, error) {
	tool, err := p.Tool(addition.Tool)
	if err != nil {
		return Policy{}, err
	}
	// The tool's own limits are kept just as the run's are.
	own := Policy{Network: tool.written().Network, Models: Models{Egress: p.Models.Egress}}
	own.Network.Deny = slices.Concat(own.Network.Deny, p.Network.Deny)
	if err := own.addToRun(addition); err != nil {
		return Policy{}, err
	}
	p.Tools = mergeTools(p.Tools, []Tool{{Name: tool.Name, Network: ToolNetwork{Allow: own.Network.Allow, HostPorts: own.Network.HostPorts}}})
	wider := p
	runErr := wider.addToRun(addition)
	if runErr == nil {
		p = wider
	}
	if _, err := p.ForTool(tool.Name); err != nil {
		return Policy{}, cmp.Or(runErr, err)
	}
	return p, nil
}

func (p *Policy) addHostPort(port uint16) error {
	p.Network.HostPorts = unite(p.Network.HostPorts, []uint16{port})
	refusals, err := p.refusals()
	if err != nil {
		return err
	}
	host, _ := ruleset.ParsePattern(ruleset.HostName) // a constant
	return p.checkOpenable(refusals, host, port)
}

func (p *Policy) addPublished(port Publish) error {
	for _, other := range p.Network.Publish {
		if other.Host == port.Host && other.Box != port.Box {
			return cure.With(fmt.Errorf("port %d of your localhost leads to port %d of the box already", other.Host, other.Box),
				"Choose another port on the host with --publish HOSTPORT:%d", port.Box)
		}
	}
	p.Network.Publish = uniteBy(p.Network.Publish, []Publish{port}, Publish.sortKey)
	return nil
}
