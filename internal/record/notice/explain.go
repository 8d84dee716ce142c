// Package notice tells people, and programs in the box, what was refused and why.
package notice

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/ruleset"
)

// DenialsURL is where a program in the box can read the refusals so far.
const DenialsURL = "http://" + ruleset.ProxyName + "/denials"

const maxShown = 200

// What says what was tried and by which program, escaped.
func What(e event.Event) string {
	destination := show(e.Destination())
	var what string
	switch {
	case destination == "":
		what = strings.ToUpper(string(e.Proto)) + " traffic"
	case e.DNSType != "":
		what = "a lookup of the " + show(e.DNSType) + " records of " + destination
	case e.Proto == event.DNS:
		what = "a lookup of " + destination
	case e.Method != "":
		what = show(e.Method) + " " + destination + show(e.Path)
	default:
		what = strings.ToUpper(string(e.Proto)) + " to " + destination
	}
	if e.Process.Exe != "" {
		what += fmt.Sprintf(" by %s (pid %d)", show(e.Process.Exe), e.Process.PID)
	}
	if e.Tool != "" {
		what += " in the tool " + show(e.Tool)
	}
	return what
}

// Why puts an event's reason into words, escaped.
func Why(e event.Event) string {
	why := reasonText(e)
	if e.Verdict == event.Error || isPackageLogin(e) { // an error's reason is only what audit let pass
		why = ""
	}
	if e.Detail == "" {
		return why
	}
	if why == "" {
		return show(e.Detail)
	}
	if e.Verdict == event.Audit {
		return why + "; the attempt then failed: " + show(e.Detail)
	}
	return why + ": " + show(e.Detail)
}

// isPackageLogin is true where a registry's login was refused for what it was used for. The detail says it all.
func isPackageLogin(e event.Event) bool {
	return e.Reason == event.Credential && strings.HasPrefix(e.Detail, "your package tool's login")
}

func reasonText(e event.Event) string {
	switch e.Reason {
	case event.NotAllowed:
		return "no rule allows that host"
	case event.DenyRule:
		return "the rule " + safetext.ShellWord(e.Rule) + " denies it"
	case event.Port:
		return "the host is allowed, but not on that port"
	case event.DirectIP:
		return "no rule allows that bare address"
	case event.PrivateAddress:
		return e.IP.String() + " is a local or private address"
	case event.Localhost:
		return "the host's localhost is closed to the task"
	case event.NameMismatch:
		return "the client named another host than it connected to"
	case event.Protocol:
		if e.Proto == event.UDP || e.Proto == event.ICMP || e.Proto == event.IP {
			return "only TCP and DNS leave the box"
		}
		return "that protocol is not allowed there"
	case event.Malformed:
		return "it is malformed"
	case event.Limit:
		return "a limit was reached"
	case event.Method, event.Path:
		return "the rule for " + show(cmp.Or(e.Rule, e.Destination())) + " does not allow that " + string(e.Reason) // a host port has no pattern
	case event.Credential:
		return "it carries a key that is not the one given to the task"
	case event.Model:
		return strings.TrimSpace("no rule allows the model " + show(e.Model))
	case event.HostedTool:
		return "it asks the provider to reach the web"
	case event.Budget:
		if strings.Contains(e.Detail, "cannot be counted") {
			return "the endpoint has a token budget"
		}
		return "the token budget is spent"
	case event.Git, event.GraphQL:
		return "the `" + string(e.Reason) + "` rule does not allow it"
	case event.Records:
		return "the host is allowed, but no rule lets that type of lookup out"
	}
	return show(string(e.Reason))
}

// Message is the whole explanation of an event that was not plainly allowed, ending in a newline.
func Message(e event.Event) string { return messageWith(e, Fix(e)) }

func messageWith(e event.Event, fix string) string {
	if isRemark(e) {
		return "postern: " + safetext.Escape(safetext.Clip(e.Detail, 2*maxShown)) + "\n"
	}
	verbs := map[event.Verdict]string{
		event.Deny:  "refused",
		event.Audit: "would refuse",
		event.Error: "could not pass on",
	}
	message := fmt.Sprintf("postern: %s %s: %s", verbs[e.Verdict], What(e), Why(e))
	if e.Reason != "" && e.Verdict != event.Error {
		message += " [" + show(string(e.Reason)) + "]"
	}
	if fix != "" && e.Verdict != event.Error {
		message += "\n         to allow it: " + fix
	}
	if cure := remedy(e.Detail); cure != "" && e.Verdict != event.Deny {
		message += "\n         " + cure
	}
	return message + "\n"
}

// isRemark is true for the errors that stop no request: a failed refresh, and a gap in the record.
func isRemark(e event.Event) bool {
	return e.Verdict == event.Error && (strings.HasPrefix(e.Detail, "the credential ") || strings.HasPrefix(e.Detail, "the record "))
}

// Reply is Message for the program that was refused, as in the body of a 403.
func Reply(e event.Event) string {
	if e.Verdict == event.Error {
		return Message(e)
	}
	return messageWith(e, withLiveFix(e, Fix(e))) + advice + "Every refusal so far: " + DenialsURL + "\n"
}

const advice = "This task runs in a Postern sandbox. Retrying will not help: ask the person who started it.\n"

func show(text string) string { return safetext.Escape(safetext.Clip(text, maxShown)) }

// Count returns "1 thing" or "2 things".
func Count(n uint64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.FormatUint(n, 10) + " " + noun
}
