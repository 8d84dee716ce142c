// Package login lets a task use a cloud's login that it never holds. Postern signs
// the task's requests to AWS again, and gets the tokens for its requests to Google.
package login

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/inspect/credential"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ruleset"
)

// Host is what a login needs of the machine.
type Host struct {
	Home string
	// Writable are the folders that a task can write to, from which no login may come.
	Writable []string
	// Client reaches a cloud's token service.
	Client *http.Client
}

// Set is a run's logins, by the Env of the credential that stands for each. The zero value has none.
type Set struct {
	byEnv map[string]*login
	// Events records the renewals that fail. It may be nil.
	Events event.Sink
}

// Load is credential.Load, also for a credential that has a Provider. A result
// that stands for a cloud's login must reach a request only through Filter.
func (s *Set) Load(c policy.Credential, host Host) (credential.Credential, error) {
	switch c.From.Provider {
	case "":
		return credential.Load(c, host.Home, host.Writable)
	case policy.ProviderHeader:
		return fixed(c, c.From.Value, policy.HeaderPlaceholder(c)), nil
	case policy.ProviderAWSKey:
		first, err := s.add(c.Env, &login{fetch: awsKey(c.From.Value), signs: true})
		return fixed(c, first.key, placeholderKeyID), err
	case policy.ProviderAWSProfile:
		first, err := s.add(c.Env, &login{fetch: awsProfile{name: c.From.Value, host: host}.fetch, signs: true})
		standIn := fixed(c, first.key, placeholderKeyID)
		standIn.File = awsKeyFile(host.Home)
		return standIn, err
	case policy.ProviderGoogle:
		file := googleFile{path: c.From.File, host: host}
		first, err := s.add(c.Env, &login{fetch: file.fetch})
		c.SystemFiles = map[string][]byte{policy.GoogleLoginFile: policy.GoogleLogin(file.quotaProject())}
		standIn := fixed(c, first.token, policy.LoginPlaceholder)
		standIn.File = file.path
		return standIn, err
	}
	return credential.Credential{}, fmt.Errorf("credential %s: there is no provider %q", c.Env, c.From.Provider)
}

// FixedPlaceholder is credential.FixedPlaceholder, also for a credential that has a Provider.
func FixedPlaceholder(c policy.Credential) string {
	switch c.From.Provider {
	case policy.ProviderHeader:
		return policy.HeaderPlaceholder(c)
	case policy.ProviderAWSKey, policy.ProviderAWSProfile:
		return placeholderKeyID
	case policy.ProviderGoogle:
		return policy.LoginPlaceholder
	}
	return credential.FixedPlaceholder(c.Env)
}

// add gets a login's first secret, so that a run whose login does not work does not start.
func (s *Set) add(env string, l *login) (secret, error) {
	if s.byEnv == nil {
		s.byEnv = make(map[string]*login)
	}
	s.byEnv[env] = l
	err := l.renew(context.Background(), true)
	return l.current, err
}

func fixed(c policy.Credential, secret, placeholder string) credential.Credential {
	made := credential.New(c, secret)
	made.Placeholder = placeholder
	return made
}

// Filter is held.Filter, with each login's present secret in the place of what stands for it in held.
func (s *Set) Filter(held credential.Set) proxy.Filter {
	return func(x *proxy.Exchange, next func() (*http.Response, error)) (*http.Response, error) {
		if token, found := googleTokenFor(x, held); found {
			return answerTokenRequest(x, token)
		}
		var swapped credential.Set
		var aws *signer
		for _, c := range held.For(x.Target) {
			l := s.byEnv[c.Env]
			if l == nil {
				swapped = append(swapped, c)
				continue
			}
			current, err := s.present(x, c.Env)
			switch {
			case err != nil:
				return nil, err
			case l.signs:
				aws = &signer{Credential: c.Credential, key: current}
			default:
				swapped = append(swapped, fixed(c.Credential, current.token, c.Placeholder))
			}
		}
		if aws != nil {
			return aws.signAgain(x, next, swapped)
		}
		return swapped.Filter(x, next)
	}
}

// present returns a login's secret, which it first renews if that is due.
func (s *Set) present(x *proxy.Exchange, env string) (secret, error) {
	current, err := s.byEnv[env].present(x.Request.Context())
	if expired, is := errors.AsType[expiredError](err); is {
		return secret{}, &proxy.Refusal{Detail: expired.Error(), Status: http.StatusServiceUnavailable}
	}
	if err != nil && s.Events != nil {
		failure := ruleset.Refuse("").Event(event.HTTP, x.Target)
		failure.Verdict = event.Error
		failure.Detail = fmt.Sprintf("the credential %s was not renewed, and keeps its old value: %v", env, err)
		s.Events.Emit(failure)
	}
	return current, nil
}

func refuse(detail string) error { return &proxy.Refusal{Reason: event.Credential, Detail: detail} }
