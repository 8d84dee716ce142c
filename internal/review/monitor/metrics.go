package monitor

import (
	"slices"
	"sync"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/record"
)

// other is the label value for whatever gets no value of its own.
const other = "other"

// noTool is the value of the label "tool" for the task's own box. No tool can have this name.
const noTool = "(task)"

// maxLabels is the most labels that a family has.
const maxLabels = 3

type labelValues [maxLabels]string

// family describes the counter postern_NAME_total.
type family struct {
	help   string
	labels []label
}

// label takes one of its values, or else other. With none listed, the task
// chooses them, and state.admit bounds them.
type label struct {
	name   string
	values []string
}

// The names of the families. They are keys in the state file too.
const (
	denials         = "denials"
	programDenials  = "program_denials"
	addressDenials  = "address_denials"
	modelDenials    = "model_denials"
	connections     = "connections"
	dnsQueries      = "dns_queries"
	dnsLongNames    = "dns_long_names"
	relayedBytes    = "bytes"
	modelTokens     = "model_tokens"
	toolAttempts    = "tool_attempts"
	fileAttempts    = "file_attempts"
	credentialFiles = "credential_file_attempts"
	runs            = "runs"
	unreadable      = "unreadable_records"
)

// allFamilies returns the families by name. Callers share the result and must not change it.
var allFamilies = sync.OnceValue(newFamilies)

func newFamilies() map[string]family {
	verdict := oneOf("verdict", event.Allow, event.Deny, event.Audit, event.Error)
	transport := oneOf("proto", event.TCP, event.TLS, event.HTTP, event.UDP, event.ICMP, event.IP)
	proto := label{"proto", slices.Concat(transport.values, []string{string(event.DNS)})}
	reason := oneOf("reason", event.NotAllowed, event.DenyRule, event.Port, event.DirectIP, event.PrivateAddress,
		event.Localhost, event.NameMismatch, event.Protocol, event.Malformed, event.Limit, event.Method, event.Path,
		event.Credential, event.Model, event.HostedTool, event.Budget, event.Records, event.Git, event.GraphQL)
	host := label{name: "host"}
	model := label{name: "model"}
	program := label{name: "program"}
	tool := label{name: "tool"}
	target := oneOf("target", record.HiddenPath, record.CredentialFile, record.CredentialFolder)
	expected := oneOf("expected", "true", "false")
	addressKind := oneOf("kind", "localhost", "private", "public")
	direction := oneOf("direction", "sent", "received")
	tokenKind := oneOf("kind", "input", "output", "cache_read", "cache_write")
	cause := oneOf("cause", "corrupt", "newer", "access")

	families := make(map[string]family)
	add := func(name, help string, labels ...label) { families[name] = family{help: help, labels: labels} }
	add(denials, "Attempts that were refused.", reason, proto, host)
	add(programDenials, "Refused attempts, by the program that made them.", program)
	add(addressDenials, "Refused attempts at localhost, a private address or a bare public one.", addressKind)
	add(modelDenials, "Requests refused for their model, hosted tool, budget or key.", reason, host, model)
	add(connections, "Connections, HTTP requests and refused packets; everything but DNS.", verdict, transport)
	add(dnsQueries, "DNS queries.", verdict)
	add(dnsLongNames, "Different names looked up that are long enough to carry data.", verdict)
	add(relayedBytes, "Bytes that tasks sent and received.", direction)
	add(modelTokens, "Tokens that model endpoints reported.", host, model, tokenKind)
	add(toolAttempts, "Attempts on the network from the boxes of tools.", tool, verdict)
	add(fileAttempts, "Attempts on hidden paths and well-known credential files.", target, expected)
	add(credentialFiles, "Attempts on a credential file by a program that has no business with it.", program, tool)
	add(runs, "Runs recorded.")
	add(unreadable, "Records that could not be read in full.", cause)
	return families
}

func oneOf[T ~string](name string, values ...T) label {
	l := label{name: name}
	for _, value := range values {
		l.values = append(l.values, string(value))
	}
	return l
}

// knownSeries lists the series that can be named in advance, and so start at
// zero. A family with a label that the task chooses has none.
func (f family) knownSeries() []labelValues {
	known := []labelValues{{}}
	for i, l := range f.labels {
		var longer []labelValues
		for _, values := range known {
			for _, value := range l.values {
				values[i] = value
				longer = append(longer, values)
			}
		}
		known = longer
	}
	return known
}

// unnamed puts other in place of each value that the task chooses.
func (f family) unnamed(values labelValues) labelValues {
	for i, l := range f.labels {
		if l.values == nil {
			values[i] = other
		}
	}
	return values
}
