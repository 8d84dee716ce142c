package session

import (
	"fmt"
	"slices"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/ruleset"
)

// egressLayer says in one line where source code could go. People rely on it, so
// it must name every way out that the run has had.
func (e enforcement) egressLayer(rules *ruleset.Set) record.Layer {
	var places []string
	models := openHosts(rules, e.modelHosts())
	if len(models) > 0 {
		places = append(places, "the models at "+list(models))
	}
	others := slices.DeleteFunc(openHosts(rules, e.allowedHosts()), func(host string) bool { return slices.Contains(models, host) })
	if e.audit {
		places = append(places, "any public host, under --audit")
	}
	if len(others) > 0 {
		places = append(places, "the allowed hosts "+listUpTo(max(maxListed, len(e.amendments)+len(e.openedPorts)), others))
	}
	if hosts := openHosts(rules, e.redirectingHosts()); len(hosts) > 0 {
		places = append(places, "the hosts to which "+list(hosts)+" redirect downloads")
	}
	if ports := e.publishedPorts(); len(ports) > 0 {
		places = append(places, "whoever connects to the published ports "+list(ports))
	}
	if e.isOpenToCluster {
		places = append(places, "whoever can connect to the pod")
	}

	detail := record.NoEgress
	if len(places) > 0 {
		detail = record.SomeEgress + strings.Join(places, ", and to ")
	}
	if egress := e.policy.Models.Egress; egress == policy.EgressLocal || egress == policy.EgressNone {
		detail += fmt.Sprintf("; known model hosts are refused (models.egress: %s)", egress)
	}
	return record.Layer{Name: record.EgressLayer, Enforced: !e.audit, Detail: detail}
}

func (e enforcement) modelHosts() []string {
	var hosts []string
	for _, endpoint := range e.policy.Models.Permitted() {
		hosts = append(hosts, endpoint.Host.String())
	}
	return hosts
}

// allowedHosts puts the rules that were added during the run first, since a long
// list is cut short and the recorded policy does not hold them.
func (e enforcement) allowedHosts() []string {
	var hosts []string
	for _, amendment := range e.amendments {
		hosts = append(hosts, amendment.Allow)
	}
	for _, port := range e.openedPorts {
		if port.Box == 0 {
			hosts = append(hosts, fmt.Sprintf("%s:%d", ruleset.HostName, port.Host))
		}
	}
	for _, rule := range e.policy.Network.Allow {
		hosts = append(hosts, rule.Pattern.String())
	}
	for _, port := range slices.Concat(e.policy.Network.HostPorts, e.policy.Network.LocalhostPorts) {
		hosts = append(hosts, fmt.Sprintf("%s:%d", ruleset.HostName, port))
	}
	return hosts
}

func (e enforcement) redirectingHosts() []string {
	var hosts []string
	for _, rule := range e.policy.Network.Allow {
		if rule.FollowRedirects {
			hosts = append(hosts, rule.Pattern.String())
		}
	}
	return hosts
}

func (e enforcement) publishedPorts() []uint16 {
	var ports []uint16
	for _, port := range e.policy.Network.Publish {
		ports = append(ports, port.Host)
	}
	for _, port := range e.forwarded {
		if !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	return ports
}

// openHosts returns each of the patterns once, without those that deny rules close.
func openHosts(rules *ruleset.Set, patterns []string) []string {
	var open []string
	seen := make(map[string]bool)
	for _, pattern := range patterns {
		if !seen[pattern] && !isClosed(rules, pattern) {
			open = append(open, pattern)
		}
		seen[pattern] = true
	}
	return open
}

// isClosed reports whether deny rules leave nothing of a pattern. A wildcard or a range counts as open.
func isClosed(rules *ruleset.Set, pattern string) bool {
	for _, defaultPort := range []uint16{80, 443} {
		target, err := ruleset.ParseTarget(pattern, defaultPort)
		if err != nil || rules.Connect(target).Reason != event.DenyRule {
			return false
		}
	}
	return true
}
