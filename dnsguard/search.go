package dnsguard

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/miekg/dns"

	"github.com/postern/postern/event"
	"github.com/postern/postern/ruleset"
)

// SearchDomains returns the search list of a resolv.conf, which the task may have written.
func SearchDomains(resolvConf io.Reader) []string {
	const maxFile, maxDomains = 16 << 10, 32
	config, err := dns.ClientConfigFromReader(io.LimitReader(resolvConf, maxFile))
	if err != nil {
		return nil
	}
	var domains []string
	for _, text := range config.Search {
		host, err := ruleset.ParseHost(text)
		if err == nil && host.Name() != "" && len(domains) < maxDomains {
			domains = append(domains, host.Name())
		}
	}
	return domains
}

// isSearchForAllowed is true for NAME.DOMAIN, which a resolver library tries
// by itself when it is asked for an allowed NAME.
func (g *Guard) isSearchForAllowed(rules *ruleset.Set, host ruleset.Host) bool {
	for _, domain := range g.Search {
		short, searched := strings.CutSuffix(host.Name(), "."+domain)
		if !searched {
			continue
		}
		base, err := ruleset.ParseHost(short)
		if err != nil {
			continue
		}
		// In a pod, this may as well be a Service's full name, whose refusal must not go unrecorded.
		mayBeMeant := g.Outside != nil && !strings.Contains(short, ".")
		isAllowed := rules.Lookup(base).Verdict == event.Allow && !mayBeMeant
		if g.isOwn(base) || isAllowed || isServiceOfAllowed(rules, base) {
			return true
		}
	}
	return false
}

// mayBeSearchForFullName is true for NAME.DOMAIN where NAME has a dot. A resolver with a high
// ndots tries that before NAME. If it got an address, the user would be asked about the wrong host.
// In a pod that holds for any NAME, since a Service's bare name is tried with domains where it is not.
func (g *Guard) mayBeSearchForFullName(host ruleset.Host) bool {
	return slices.ContainsFunc(g.Search, func(domain string) bool {
		short, searched := strings.CutSuffix(host.Name(), "."+domain)
		return searched && (strings.Contains(short, ".") || g.Outside != nil)
	})
}

// mayNotExist reports whether Outside.Exists must be asked before a name resolves.
func (g *Guard) mayNotExist(host ruleset.Host, decision ruleset.Decision) bool {
	isUnder := func(domain string) bool { return strings.HasSuffix(host.Name(), "."+domain) }
	isNamed := decision.Verdict == event.Allow && !decision.Rule.IsWildcard()
	return g.Outside != nil && decision.Allowed() && !isNamed && slices.ContainsFunc(g.Search, isUnder)
}

func (g *Guard) answerIfExists(run context.Context, x *exchange, host ruleset.Host, rule ruleset.Pattern) {
	select {
	case x.limits.confirming <- struct{}{}:
		defer func() { <-x.limits.confirming }()
	default:
		x.refuseAtLimit(fmt.Errorf("more than %d lookups wait for the cluster's DNS", maxConfirming))
		return
	}
	ctx, cancel := context.WithTimeout(run, outsideTimeout)
	defer cancel()
	exists, err := g.Outside.Exists(ctx, host)
	switch {
	case err != nil:
		x.fail(errResolverFailed.Error())
	case exists:
		g.giveAddress(x, host, rule)
	default:
		x.reply.Rcode = dns.RcodeNameError
		x.event.Detail = "no such host"
	}
}
