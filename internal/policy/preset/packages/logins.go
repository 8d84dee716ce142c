package packages

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/policy/preset/usertools"
	"github.com/postern/postern/internal/record"
	"github.com/postern/postern/ruleset"
)

// These are the bounds of what a credential can stand for.
const (
	longestSecret   = 16 << 10
	longestUserName = 39
)

const clientCertificateObstacle = "it goes with a client certificate, which Postern cannot present"

// account is a token alone, or a user's name with a password.
type account struct {
	user, secret string
	// secretIsUser is set for a token that is sent as the user's name, with no password.
	secretIsUser bool
}

// noPassword is the usual password beside a token that is sent as the user's name.
const noPassword = "x-oauth-basic"

func passwordAccount(user, password string) account {
	if password == "" || password == noPassword {
		return account{secret: user, secretIsUser: true}
	}
	return account{user: user, secret: password}
}

// accountIn returns the account in a URL, or the zero account.
func accountIn(address string) account {
	u, err := url.Parse(address)
	if err != nil || u.User == nil {
		return account{}
	}
	password, _ := u.User.Password()
	return passwordAccount(u.User.Username(), password)
}

// basicAccount reads "USER:PASSWORD" in base64.
func basicAccount(encoded string) account {
	pair, _ := base64.StdEncoding.DecodeString(encoded) // what is not base64 is no account
	user, password, _ := strings.Cut(string(pair), ":")
	return passwordAccount(user, password)
}

// authorizationAccount reads the value of an Authorization field. spell returns that value with a placeholder in it.
func authorizationAccount(value string) (a account, spell func(placeholder string) string) {
	scheme, rest, hasScheme := strings.Cut(value, " ")
	switch {
	case !hasScheme:
		return account{secret: value}, func(placeholder string) string { return placeholder }
	case strings.EqualFold(scheme, "Basic"):
		pair := basicAccount(rest)
		return pair, func(placeholder string) string { return scheme + " " + pair.shownInBase64(placeholder) }
	}
	return account{secret: rest}, func(placeholder string) string { return scheme + " " + placeholder }
}

// isToken reports whether the secret is sent alone, and not by HTTP's Basic scheme.
func (a account) isToken() bool { return a.user == "" && !a.secretIsUser }

// shown returns the user and the password that the box gets.
func (a account) shown(placeholder string) (user, password string) {
	if a.secretIsUser {
		return placeholder, ""
	}
	return a.user, placeholder
}

// shownInBase64 is shown in the form that basicAccount reads.
func (a account) shownInBase64(placeholder string) string {
	user, password := a.shown(placeholder)
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

// obstacle says why no placeholder can stand for the account, or returns "".
func (a account) obstacle() string {
	isInvisible := func(r rune) bool { return r <= ' ' || r > '~' }
	switch {
	case len(a.secret) < usertools.ShortestSecret || len(a.secret) > longestSecret || strings.ContainsFunc(a.secret, isInvisible):
		return fmt.Sprintf("its secret is not %d to %d visible ASCII characters", usertools.ShortestSecret, longestSecret)
	case len(a.user) > longestUserName && !strings.Contains(a.user, "@"):
		return "its user's name is so long that it may be a secret itself"
	case strings.Contains(a.user, a.secret):
		return "its user's name holds the password"
	}
	return ""
}

// login is an account at a registry, and how the tool in the box learns of its placeholder.
type login struct {
	account
	// address is the registry's URL. The secret goes to its host and port.
	address string
	// alias is a second URL of the same registry, to which the tool sends the login too. It is often empty.
	alias string
	// file, lines, variable and rules are as in policy.Login.
	file     string
	lines    func(placeholder string) string
	variable string
	rules    []ruleset.Rule
	// key tells apart the logins of one address and file.
	key string
}

// addLogin makes a credential of a login, and returns the variable that will hold
// its placeholder. It returns "" if there is no secret, or none that the box can use.
func (r *registries) addLogin(l login) string {
	scheme := schemeOf(l.address)
	if l.secret == "" || !strings.HasPrefix(scheme, "http") {
		return ""
	}
	u, target, err := parseServer(l.address)
	if err != nil {
		r.err = err
		return ""
	}
	obstacle := l.obstacle()
	if scheme != "https" || target.Host.IsLocalhost() {
		obstacle = "Postern sends a secret only over HTTPS, and not to your localhost"
	}
	if r.hasClientCertificate {
		obstacle = clientCertificateObstacle
	}
	if obstacle != "" {
		r.noteUnusedLogin(u.Host, obstacle)
		return ""
	}
	name := loginVariable(target, u.Path, l.file, l.key)
	if !slices.ContainsFunc(r.policy.Credentials, func(c policy.Credential) bool { return c.Env == name }) {
		source := policy.Source{Login: &policy.Login{Secret: l.secret, File: l.file, Lines: l.lines, Variable: l.variable, Rules: l.rules}}
		r.policy.Credentials = append(r.policy.Credentials, policy.Credential{Env: name, From: source, Hosts: l.hosts()})
	}
	return name
}

// hosts names each port, so that the credential has no say on the host's other services.
func (l login) hosts() []ruleset.Pattern {
	var hosts []ruleset.Pattern
	for _, address := range []string{l.address, l.alias} {
		_, target, err := parseServer(address)
		if err != nil || schemeOf(address) != "https" || target.Host.IsLocalhost() {
			continue
		}
		host, _ := ruleset.ParsePattern(target.String()) // a target is a pattern too
		hosts = append(hosts, host)
	}
	return hosts
}

func (r *registries) noteUnusedLogin(registry, reason string) {
	r.note("the box does not get your login for %s: %s", registry, reason)
}

// loginVariable ends in a hash, because credentials of one name are merged, and
// different hosts can look the same in a variable's name.
func loginVariable(target ruleset.Target, distinctions ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %q", target, distinctions))
	return fmt.Sprintf("%s%s_%X", record.LoginPrefix, variableName(target.Host.String()), sum[:4])
}

// variableName returns a text in capitals, with an underscore for whatever else is no digit.
func variableName(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToUpper(text))
}
