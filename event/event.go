package event

import (
	"net"
	"net/netip"
	"strconv"
	"time"
)

// Version is the format version in the "v" field of every event.
const Version = 1

// Verdict says what became of an attempt.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Deny  Verdict = "deny"
	Audit Verdict = "audit" // let through, but the allowlist would have denied it
	Error Verdict = "error" // not refused, but the server, the network or Postern itself failed
)

// Proto is the layer at which an attempt was judged.
type Proto string

// The protocols.
const (
	DNS  Proto = "dns"
	TCP  Proto = "tcp"
	TLS  Proto = "tls"
	HTTP Proto = "http"
	UDP  Proto = "udp"
	ICMP Proto = "icmp"
	IP   Proto = "ip"
)

// Reason says why an attempt was refused.
type Reason string

// The reasons.
const (
	NotAllowed     Reason = "not_allowed"
	DenyRule       Reason = "deny_rule"
	Port           Reason = "port"
	DirectIP       Reason = "direct_ip"
	PrivateAddress Reason = "private_address"
	Localhost      Reason = "localhost"
	NameMismatch   Reason = "name_mismatch"
	Protocol       Reason = "protocol"
	Malformed      Reason = "malformed"
	Limit          Reason = "limit"
	Method         Reason = "method"
	Path           Reason = "path"
	Credential     Reason = "credential"
	Model          Reason = "model"
	HostedTool     Reason = "hosted_tool"
	Budget         Reason = "budget"
	Records        Reason = "records"
	Git            Reason = "git"
	GraphQL        Reason = "graphql"
)

// Event is one line of a record. Host, Method, Path, Model, Operation, Detail and
// Process.Exe may hold text that the task chose: escape them before display.
type Event struct {
	V       int        `json:"v"`
	Seq     uint64     `json:"seq"`
	Time    time.Time  `json:"time"`
	Verdict Verdict    `json:"verdict"`
	Proto   Proto      `json:"proto"`
	Host    string     `json:"host,omitempty"`
	IP      netip.Addr `json:"ip,omitzero"`
	Port    uint16     `json:"port,omitempty"`
	Reason  Reason     `json:"reason,omitempty"`
	Rule    string     `json:"rule,omitempty"`
	Method  string     `json:"method,omitempty"`
	Path    string     `json:"path,omitempty"`
	Model   string     `json:"model,omitempty"`
	Detail  string     `json:"detail,omitempty"`
	Process Process    `json:"process,omitzero"`
	// Tool names the tool in whose box the attempt was made. It is empty for the task's own box.
	Tool string `json:"tool,omitempty"`
	// Credential names the variable of the credential whose secret the request carried.
	Credential string `json:"credential,omitempty"`
	// Operation is what a `git` or `graphql` rule found in the request, such as "push refs/heads/agent/x" or "query".
	Operation string `json:"operation,omitempty"`
	// DNSType is "SRV" or "TXT" for a lookup of that type, and is otherwise empty.
	DNSType string `json:"dns_type,omitempty"`
	// Overflow marks a line written past the record's size cap. It keeps only
	// the verdict, protocol, reason and amounts, and the credential of a writing request.
	Overflow bool `json:"overflow,omitempty"`
	Amounts
}

// Amounts are the fields that add up when equal events are folded into one line.
type Amounts struct {
	// Count is the number of attempts. It is 0 on a line that only adds
	// amounts, such as a connection's bytes, to an attempt already counted.
	Count         uint64 `json:"count"`
	BytesSent     uint64 `json:"bytes_sent,omitempty"`
	BytesReceived uint64 `json:"bytes_received,omitempty"`
	// Dials counts upstream connections made; DialMicros is their total time.
	Dials      uint64 `json:"dials,omitempty"`
	DialMicros uint64 `json:"dial_us,omitempty"`
	Tokens     Tokens `json:"tokens,omitzero"`
}

// Tokens is model usage. The kinds do not overlap, so their sum is the total.
type Tokens struct {
	Input      uint64 `json:"input,omitempty"`
	Output     uint64 `json:"output,omitempty"`
	CacheRead  uint64 `json:"cache_read,omitempty"`
	CacheWrite uint64 `json:"cache_write,omitempty"`
}

// Process is the program behind an attempt, with its pid as the task sees it.
// It is evidence only and never authorises anything. The zero value is unknown.
type Process struct {
	PID int    `json:"pid"`
	Exe string `json:"exe,omitempty"`
	// Program is the id, in the record's activity.jsonl, of the program that the process ran. It is 0 if programs are not recorded.
	Program uint64 `json:"program,omitempty"`
}

// Add adds b to a.
func (a *Amounts) Add(b Amounts) {
	a.Count += b.Count
	a.BytesSent += b.BytesSent
	a.BytesReceived += b.BytesReceived
	a.Dials += b.Dials
	a.DialMicros += b.DialMicros
	a.Tokens.Input += b.Tokens.Input
	a.Tokens.Output += b.Tokens.Output
	a.Tokens.CacheRead += b.Tokens.CacheRead
	a.Tokens.CacheWrite += b.Tokens.CacheWrite
}

// Destination is the host, or else the address, with the port if there is one.
// It is empty when neither is known, and it is not escaped.
func (e Event) Destination() string {
	host := e.Host
	if host == "" && e.IP.IsValid() {
		host = e.IP.String()
	}
	if host == "" || e.Port == 0 {
		return host
	}
	return net.JoinHostPort(host, strconv.Itoa(int(e.Port)))
}
