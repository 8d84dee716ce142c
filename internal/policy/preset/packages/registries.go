package packages

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/preset/usertools"
	"github.com/postern/postern/internal/sys/hostpath"
	"github.com/postern/postern/ruleset"
)

// registries collects the policy for a tool's registries, and any mistake in them.
type registries struct {
	policy policy.Policy
	err    error
	// netrc holds the accounts of the user's .netrc by machine, if the tool reads that file.
	netrc map[string]account
	// hasClientCertificate says that the tool shows one to every registry, which Postern cannot do.
	hasClientCertificate bool
	// relayed and ownTLS are the hosts that only a login gets inspected, each with or without its port. The
	// former are defaults that redirect no download. The latter have a set-up for TLS that Postern cannot repeat.
	relayed, ownTLS []string
	// servers are those that have been allowed, apart from the user's localhost.
	servers []policy.Registry
}

func (r *registries) fill(find finder, u usertools.User) error {
	r.policy.Environment.Set = make(policy.Variables)
	r.policy.HomeFiles = make(map[string][]byte)
	if err := find(u, r); err != nil {
		return err
	}
	if r.err != nil {
		return r.err
	}
	if network := r.policy.Network; len(network.Allow)+len(network.HostPorts) == 0 {
		return errors.New("the tool's configuration names no server")
	}
	return nil
}

// allow allows a registry's server, and returns the URL for use in the box: without
// credentials, and with the box's name for the host's localhost. Anything that
// leads to no server, such as a folder, is returned as it is.
func (r *registries) allow(address string) string {
	return r.allowServer(address, !r.isRelayed(address))
}

// allowPlain is allow for a server that redirects no download, and so needs no inspection.
func (r *registries) allowPlain(address string) string {
	return r.allowServer(address, false)
}

// relay adds a URL's host to relayed. It must come before allow.
func (r *registries) relay(address string) {
	r.relayed = append(r.relayed, hostOf(address))
}

func (r *registries) isRelayed(address string) bool {
	return isAmong(r.relayed, address) || r.hasOwnTLS(address)
}

func (r *registries) hasOwnTLS(address string) bool {
	return isAmong(r.ownTLS, address) || r.hasClientCertificate
}

func isAmong(hosts []string, address string) bool {
	u, err := url.Parse(address)
	return err == nil && (slices.Contains(hosts, u.Host) || slices.Contains(hosts, u.Hostname()))
}

func (r *registries) allowServer(address string, mayRedirect bool) string {
	scheme := schemeOf(address)
	if usertools.DefaultPort(scheme) == 0 {
		if accountIn(address) != (account{}) {
			return withoutUser(address)
		}
		return address
	}
	u, target, err := parseServer(address)
	if err != nil {
		r.err = err
		return ""
	}
	if target.Host.IsLocalhost() {
		r.policy.Network.HostPorts = append(r.policy.Network.HostPorts, target.Port)
		u.Host = fmt.Sprintf("%s:%d", ruleset.HostName, target.Port)
	} else {
		rule := r.ruleFor(target)
		rule.FollowRedirects = mayRedirect && strings.HasPrefix(scheme, "http")
		r.policy.Network.Allow = append(r.policy.Network.Allow, rule)
		r.listForInstalls(address, rule.Pattern)
	}
	u.RawQuery = ""
	u.Fragment = ""
	if scheme != "ssh" { // there the user is an account's name, and no secret
		u.User = nil
	}
	return u.String()
}

// schemeOf returns the scheme that says how to connect: "https" for sparse+https too.
func schemeOf(address string) string {
	scheme, _, _ := strings.Cut(address, "://")
	return strings.ToLower(scheme[strings.LastIndexByte(scheme, '+')+1:])
}

func parseServer(address string) (*url.URL, ruleset.Target, error) {
	u, err := url.Parse(address)
	if err != nil { // its text may hold a password
		return nil, ruleset.Target{}, errors.New("a registry's URL is malformed; percent-encode special characters in its password")
	}
	target, err := ruleset.ParseTarget(u.Host, usertools.DefaultPort(schemeOf(address)))
	if err != nil {
		return nil, ruleset.Target{}, fmt.Errorf("a registry's host: %w", err)
	}
	return u, target, nil
}

func (r *registries) ruleFor(target ruleset.Target) ruleset.Rule {
	rule, err := policy.ParseRule(patternFor(target))
	if target.Host.Name() != "" {
		rule.Addresses = usertools.CompanyRanges()
	}
	r.err = cmp.Or(r.err, err)
	return rule
}

// patternFor leaves out a port that a rule implies.
func patternFor(target ruleset.Target) string {
	if target.Port == 80 || target.Port == 443 {
		return target.Host.String()
	}
	return target.String()
}

// hostOf returns a URL's HOST[:PORT], or "".
func hostOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Host
}

// note tells the user, at the start, of something that the box does not get.
func (r *registries) note(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if !slices.Contains(r.policy.Notes, text) {
		r.policy.Notes = append(r.policy.Notes, text)
	}
}

// set gives the box a variable, unless its value is empty.
func (r *registries) set(name, value string) {
	if value != "" {
		r.policy.Environment.Set[name] = value
	}
}

// hideIfShown hides a file that holds a secret, if it lies where a box shows the host's own files.
func (r *registries) hideIfShown(u usertools.User, path string) {
	if !hostpath.Within(hostpath.Real(path), hostpath.Real(u.Home)) {
		r.policy.Filesystem.Hide = append(r.policy.Filesystem.Hide, path)
	}
}

// hideIfItHasLogins is hideIfShown for a file whose secrets would be in its URLs.
func (r *registries) hideIfItHasLogins(u usertools.User, path string, text []byte) {
	for _, afterScheme := range strings.Split(string(text), "://")[1:] {
		end := strings.IndexAny(afterScheme, "@/ \n")
		if end >= 0 && afterScheme[end] == '@' {
			r.hideIfShown(u, path)
			return
		}
	}
}
