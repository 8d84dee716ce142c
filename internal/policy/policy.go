// Package policy reads policy files and flags, decides which files count, and
// merges them. docs/policy.md describes the format.
package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"

	"github.com/postern/postern/ruleset"
)

// Version is the newest policy format, and the one that a file without "version" has.
const Version = 1

// defaultSyntheticRange is where the resolver takes its addresses from.
const defaultSyntheticRange = "198.18.0.0/15"

// Policy is one source, or several merged. Its JSON form goes into the record,
// so fields that may hold a secret are left out or reduced there.
//
// A new key is a field here, or in one of the structs below, and a row in keys_test.go.
// Those tests fail until Parse, Merge, Grants, the record and the schema all know it.
type Policy struct {
	Presets     []string     `json:"presets,omitempty"`
	Network     Network      `json:"network"`
	Filesystem  Filesystem   `json:"filesystem,omitzero"`
	Environment Environment  `json:"environment,omitzero"`
	Credentials []Credential `json:"credentials,omitempty"`
	Models      Models       `json:"models,omitzero"`
	Tools       []Tool       `json:"tools,omitempty"`
	Limits      Limits       `json:"limits,omitzero"`
	Tier        Tier         `json:"tier,omitempty"`
	VM          VM           `json:"vm,omitzero"`
	// Ask is nil where no source says. See Asks.
	Ask *bool `json:"ask,omitempty"`
	// NoCredentials is set by --no-credentials only.
	NoCredentials bool `json:"no_credentials,omitempty"`
	// HomeFiles are put into the box's empty home, by relative path. Only presets have them.
	HomeFiles map[string][]byte `json:"-"`
	// SystemFiles take the place of the host's own in the box, by path. Only presets have them.
	SystemFiles map[string][]byte `json:"-"`
	// Caches are more folders of the box's home, by relative path, that last as the project's caches. Only presets have them.
	Caches []string `json:"-"`
	// Packages has an entry for each package preset whose installs can be isolated. Only presets have them.
	Packages []Packages `json:"-"`
	// Setup is the part of the user's own set-up that a preset brings into the box.
	Setup Setup `json:"-"`
	// Notes are what loading the policy found that the user should know. A start prints them.
	Notes []string `json:"-"`

	// saved is no key. Loading sets it, after every source has been merged.
	saved Saved
}

// Network is the "network" section.
type Network struct {
	Allow          []ruleset.Rule    `json:"allow,omitempty"`
	Deny           []ruleset.Pattern `json:"deny,omitempty"`
	HostPorts      []uint16          `json:"host_ports,omitempty"`
	LocalhostPorts []uint16          `json:"localhost_ports,omitempty"`
	Publish        []Publish         `json:"publish,omitempty"`
	SyntheticRange netip.Prefix      `json:"synthetic_range,omitzero"`
	UpstreamProxy  UpstreamProxy     `json:"upstream_proxy,omitzero"`
	// Defaults are those of Allow that give way to any other `git` or `graphql` rule for their host. Only presets have them.
	Defaults []ruleset.Rule `json:"-"`
}

// Publish offers a port of the box on the host's loopback.
type Publish struct {
	Host uint16 `json:"host"`
	Box  uint16 `json:"box"`
}

// UpstreamProxy is an HTTP proxy that allowed connections go through.
type UpstreamProxy struct {
	Address  string `json:"address"` // HOST:PORT
	User     string `json:"-"`
	Password string `json:"-"`
	// Except lists what is dialled directly, on every port unless one is named.
	Except []ruleset.Pattern `json:"except,omitempty"`
	// TLS is set for an https:// URL.
	TLS bool `json:"tls,omitempty"`
	// None says to connect directly, whatever the host's proxy variables say.
	None bool `json:"none,omitempty"`
}

// isSet reports whether a source says anything about the proxy.
func (u UpstreamProxy) isSet() bool { return u.Address != "" || u.None }

// Filesystem is the "filesystem" section. Paths are as written; see hostpath.Expand.
type Filesystem struct {
	Read  []string `json:"read,omitempty"`
	Write []string `json:"write,omitempty"`
	Hide  []string `json:"hide,omitempty"`
	// Keep lists folders of the box's home, as "~/NAME", that last from one run in a project to the next.
	Keep []string `json:"keep,omitempty"`
	// Devices lists device nodes of the host that the task may open.
	Devices []string `json:"devices,omitempty"`
	// GPU is set by --gpu only.
	GPU bool `json:"gpu,omitempty"`
	// SSHAgent is set by --ssh-agent only.
	SSHAgent bool `json:"ssh_agent,omitempty"`
}

// Environment is the "environment" section.
type Environment struct {
	Pass []string  `json:"pass,omitempty"`
	Set  Variables `json:"set,omitempty"`
}

// Variables maps names to values. In JSON it is the list of names alone.
type Variables map[string]string

// MarshalJSON leaves the values out.
func (v Variables) MarshalJSON() ([]byte, error) {
	return json.Marshal(slices.Sorted(maps.Keys(v)))
}

// UnmarshalJSON reads a record's list of names, giving each an empty value.
func (v *Variables) UnmarshalJSON(data []byte) error {
	var names []string
	err := json.Unmarshal(data, &names)
	*v = make(Variables, len(names))
	for _, name := range names {
		(*v)[name] = ""
	}
	return err
}

// Asks reports whether a connection to an unlisted host waits for the user's answer.
func (p Policy) Asks() bool { return p.Ask != nil && *p.Ask }

// Recorded returns the policy as a record holds it, and the hash of that.
func (p Policy) Recorded() (json.RawMessage, string, error) {
	data, err := json.Marshal(p)
	return data, digest(data), err
}

// Ruleset builds the network decisions, with what the model section allows and denies.
func (p Policy) Ruleset(audit bool) (*ruleset.Set, error) {
	return ruleset.New(p.rulesetConfig(audit))
}

// AllowRules returns the rules of network.allow, and those that the model endpoints stand for.
func (p Policy) AllowRules() []ruleset.Rule { return p.rulesetConfig(false).Allow }

func (p Policy) rulesetConfig(audit bool) ruleset.Config {
	config := ruleset.Config{
		Allow:          slices.Clip(p.Network.Allow),
		Deny:           slices.Clip(p.Network.Deny),
		HostPorts:      slices.Concat(p.Network.HostPorts, p.Network.LocalhostPorts),
		JudgesBodies:   true,
		Audit:          audit,
		SyntheticRange: p.Network.SyntheticRange,
	}
	p.Models.addTo(&config)
	return config
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return "sha256:" + hex.EncodeToString(sum[:])
}
