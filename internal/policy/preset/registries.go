package preset

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/ruleset"
)

// companyRanges are where a company's mirror may be. Link-local addresses,
// where clouds keep their metadata services, are not among them.
func companyRanges() []netip.Prefix {
	return []netip.Prefix{
		netip.MustParsePrefix("10.0.0.0/8"),
		netip.MustParsePrefix("100.64.0.0/10"),
		netip.MustParsePrefix("172.16.0.0/12"),
		netip.MustParsePrefix("192.168.0.0/16"),
		netip.MustParsePrefix("fc00::/7"),
	}
}

// defaultPort returns 0 for a scheme that leads to no server.
func defaultPort(scheme string) uint16 {
	return map[string]uint16{"http": 80, "https": 443, "ssh": 22, "git": 9418}[scheme]
}

// registries collects the policy for a tool's registries, and any mistake in them.
type registries struct {
	policy policy.Policy
	err    error
}

func (r *registries) fill(find finder, u user) error {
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

// allow allows a URL's server, and returns the URL for use in the box: without
// credentials, and with the box's name for the host's localhost. Anything that
// leads to no server, such as a folder, is returned as it is.
func (r *registries) allow(address string) string {
	scheme, _, _ := strings.Cut(address, "://")
	scheme = strings.ToLower(scheme[strings.LastIndexByte(scheme, '+')+1:]) // as in sparse+https
	if defaultPort(scheme) == 0 {
		return address
	}
	u, err := url.Parse(address)
	if err != nil { // its text may hold a password
		r.err = errors.New("a registry's URL is malformed; percent-encode special characters in its password")
		return ""
	}
	target, err := ruleset.ParseTarget(u.Host, defaultPort(scheme))
	if err != nil {
		r.err = fmt.Errorf("a registry's host: %w", err)
		return ""
	}
	if target.Host.IsLocalhost() {
		r.policy.Network.HostPorts = append(r.policy.Network.HostPorts, target.Port)
		u.Host = fmt.Sprintf("%s:%d", ruleset.HostName, target.Port)
	} else {
		r.allowTarget(target)
	}
	u.RawQuery = ""
	u.Fragment = ""
	if scheme != "ssh" { // there the user is an account's name, and no secret
		u.User = nil
	}
	return u.String()
}

func (r *registries) allowTarget(target ruleset.Target) {
	text := target.String()
	if target.Port == 80 || target.Port == 443 {
		text = target.Host.String()
	}
	rule, err := policy.ParseRule(text)
	if target.Host.Name() != "" {
		rule.Addresses = companyRanges()
	}
	r.policy.Network.Allow = append(r.policy.Network.Allow, rule)
	r.err = cmp.Or(r.err, err)
}

// set gives the box a variable, unless its value is empty.
func (r *registries) set(name, value string) {
	if value != "" {
		r.policy.Environment.Set[name] = value
	}
}
