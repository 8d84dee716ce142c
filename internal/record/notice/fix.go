package notice

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/ruleset"
)

// Fix says what would allow the attempt, escaped; it is empty where nothing would.
// e2e/authoring/cures_test.go applies each of these to a real run.
func Fix(e event.Event) string {
	switch e.Reason {
	case event.NotAllowed, event.Port, event.DirectIP, event.Records:
		return allowFix(e)
	case event.DenyRule:
		return "remove that deny rule, or for a model host relax models.egress"
	case event.PrivateAddress:
		return addressFix(e)
	case event.Localhost:
		return hostPortFix(e.Port)
	case event.Protocol, event.Malformed:
		return protocolFix(e)
	case event.Method:
		return methodFix(e)
	case event.Path:
		return pathFix(e)
	case event.Git, event.GraphQL:
		return ForgeFix(e)
	case event.Credential:
		if !isPackageLogin(e) {
			return "send the placeholder from the credential's variable, in a header and over HTTPS"
		}
	case event.Model:
		if e.Model != "" && !strings.Contains(e.Detail, "models.egress") {
			return "add it to `allow` under models.endpoints"
		}
	case event.HostedTool:
		if strings.Contains(e.Detail, "allowed_domains") {
			return "add the domain to `web_domains` under models.endpoints"
		}
		return "`hosted_tools: true` under models.endpoints, in every policy file that sets that key"
	case event.Budget:
		if e.Detail != "" && !strings.Contains(e.Detail, "are estimated") { // the request's use could not be counted
			return "remove `token_budget` under models.endpoints"
		}
		return "raise `token_budget` under models.endpoints"
	}
	return ""
}

func methodFix(e event.Event) string {
	switch {
	case e.Detail != "": // it comes from a model endpoint, where no key would help
		return ""
	case e.Tool != "": // the rule may be a preset's, which the user cannot edit
		return "add a rule with it under `methods` to network.allow of that tool; the run must allow it too"
	}
	return "add it to the rule's `methods`"
}

func allowFix(e event.Event) string {
	rule := RuleFor(e)
	switch {
	case rule == "" || e.Host == ruleset.ProxyName:
		return ""
	case e.DNSType != "":
		return ruleFix(RecordsRuleFor(e), "records: ["+show(e.DNSType)+"]")
	case e.Host == "" && isSynthetic(e):
		return ""
	case e.Tool != "":
		return fmt.Sprintf("add %q to network.allow of that tool, and of the run", rule)
	}
	return "--allow " + safetext.ShellWord(rule)
}

// lacksRule reports whether an attempt was refused only because no rule lists it.
func lacksRule(e event.Event) bool {
	return e.Reason == event.NotAllowed || e.Reason == event.Port || e.Reason == event.DirectIP
}

// liveFix returns the command that allows a refused attempt while its run is live, or "".
func liveFix(e event.Event) string {
	switch {
	case e.Verdict != event.Deny || e.DNSType != "":
		return ""
	case e.Reason == event.Localhost && e.Host == ruleset.HostName && e.Tool == "":
		return fmt.Sprintf("postern allow --host-port %d", e.Port)
	case !lacksRule(e) || allowFix(e) == "":
		return ""
	case e.Tool != "":
		return safetext.Command([]string{"postern", "allow", "--tool", e.Tool, RuleFor(e)})
	}
	return "postern allow " + safetext.ShellWord(RuleFor(e))
}

// withLiveFix adds liveFix to a cure for the next run.
func withLiveFix(e event.Event, fix string) string {
	live := liveFix(e)
	if live == "" {
		return fix
	}
	return fix + "\n         or now, outside the box: " + live
}

// isSynthetic reports whether an address was refused for lying in the synthetic range, which no
// address rule opens. The event then has that range as its rule.
func isSynthetic(e event.Event) bool {
	synthetic, err := netip.ParsePrefix(e.Rule)
	return err == nil && synthetic.Contains(e.IP)
}

func addressFix(e event.Event) string {
	address := ruleset.AddrHost(e.IP)
	switch {
	case e.IP.IsUnspecified() || e.IP.IsMulticast(): // a resolver that blocks a name answers so
		return ""
	case address.IsLocalhost():
		return hostPortFix(e.Port)
	case isSynthetic(e): // some VPNs answer from this range too
		return fmt.Sprintf("`addresses: [%s]` on the host's rule", address)
	}
	fix := "--allow " + safetext.ShellWord(ruleset.Target{Host: address, Port: e.Port}.String())
	if e.Host == "" {
		return fix
	}
	return fix + ", or `addresses` on the host's rule"
}

func hostPortFix(port uint16) string {
	if port == 0 {
		return ""
	}
	return fmt.Sprintf("--host-port %d, and connect to %s:%d", port, ruleset.HostName, port)
}

// otherProtocols are the details with which the proxy refuses what only a raw port carries.
var otherProtocols = []string{
	"port 443 carries only TLS", "not a TLS hello", "only HTTP/1 is carried here", "TLS where HTTP is expected",
	"not an HTTP request", "an inspected host takes only HTTP, and the client sent nothing",
}

func protocolFix(e event.Event) string {
	switch {
	case e.Reason == event.Protocol && e.Rule != "" && e.Detail == "":
		return "`upgrade: true` on that rule"
	case slices.Contains(otherProtocols, e.Detail) && !strings.HasSuffix(e.Host, ".postern.internal"):
		return ruleFix(e.Destination(), "protocol: tcp") + ", and let nothing else inspect that port"
	}
	return ""
}

func pathFix(e event.Event) string {
	if e.Detail != "" {
		return fmt.Sprintf("add %q to the model endpoint's `routes`", show(e.Method+" "+e.Path))
	}
	if e.Path != "" && !canBeListed(e.Path) {
		return ""
	}
	if strings.HasSuffix(e.Path, "/info/refs") { // git's first request
		return "add it to the rule's `paths`, or under a `git` rule, add the repository to `repos`"
	}
	return "add it to the rule's `paths`"
}

// canBeListed is false for a path that no pattern allows, such as one with a ".." segment.
func canBeListed(path string) bool {
	const host = "path.invalid"
	pattern, _ := ruleset.ParsePattern(host) // a constant
	target, _ := ruleset.ParseTarget(host, 443)
	rules, err := ruleset.New(ruleset.Config{Allow: []ruleset.Rule{{Pattern: pattern, Paths: []string{"/**"}}}})
	return err == nil && rules.Request(target, ruleset.Request{Path: path}).Allowed()
}

// ruleFix is for a rule with a key that no flag can set.
func ruleFix(host, key string) string {
	return fmt.Sprintf("add {host: %q, %s} to network.allow in a policy file", show(host), key)
}

// RuleFor returns the narrowest plain rule that covers the event's destination, or "".
// The task chooses the name, so one that a command would read as a flag gets none.
func RuleFor(e event.Event) string {
	host := ruleset.AddrHost(e.IP)
	if e.Host != "" {
		host, _ = ruleset.ParseHost(e.Host)
	}
	if host == (ruleset.Host{}) || host.IsLocalhost() || strings.HasPrefix(host.Name(), "-") {
		return ""
	}
	if e.Port == 0 || e.Port == 80 || e.Port == 443 {
		return host.String()
	}
	return ruleset.Target{Host: host, Port: e.Port}.String()
}

// RecordsRuleFor returns the host of a rule whose `records` would let the event's lookup out.
// The rule that covers the name is repeated, if there is one, so that no other port opens.
func RecordsRuleFor(e event.Event) string {
	host, _ := ruleset.ParseHost(e.Host) // the zero host gives no rule
	return cmp.Or(e.Rule, host.Service().Name())
}

// remedy says what to do about a failure that a company's network is known to cause.
func remedy(detail string) string {
	switch {
	case strings.Contains(detail, "an authority that this host does not trust"):
		return "if that is your company's CA, name its file in SSL_CERT_FILE"
	case strings.Contains(detail, "the upstream proxy wants other credentials"):
		return "write the proxy's URL as http://USER:PASSWORD@HOST:PORT"
	case strings.Contains(detail, "cannot reach the upstream proxy"):
		return "`postern doctor` shows which setting names it; to connect directly, put `upstream_proxy: none` under network in your own policy file"
	case strings.Contains(detail, "the upstream proxy refused"):
		return "to connect directly, add the host to no_proxy, or to `except` under network.upstream_proxy"
	}
	return ""
}
