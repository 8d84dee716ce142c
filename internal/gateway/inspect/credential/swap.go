package credential

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/gateway/inspect/httpbody"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ruleset"
)

// keyFields hold a bare key; Authorization holds one after a scheme.
var keyFields = []string{"X-Api-Key", "X-Goog-Api-Key", "Api-Key", "Private-Token"}

// Set is a run's credentials.
type Set []Credential

// For returns the credentials that may be sent to a target.
func (s Set) For(t ruleset.Target) Set {
	return slices.DeleteFunc(slices.Clone(s), func(c Credential) bool {
		return !slices.ContainsFunc(c.Hosts, func(p ruleset.Pattern) bool { return p.Covers(t) })
	})
}

// Filter is a proxy.Filter. Towards a credential's hosts it swaps the
// placeholder for the secret, refuses any other key, and masks the reply.
// Redirects go back to the client, so a secret never follows one.
func (s Set) Filter(x *proxy.Exchange, next func() (*http.Response, error)) (*http.Response, error) {
	own := s.For(x.Target)
	if len(own) == 0 {
		return next()
	}
	sw := swap{own: own}
	if problem := sw.apply(x); problem != "" {
		return nil, &proxy.Refusal{Reason: event.Credential, Detail: problem}
	}
	httpbody.AskReadable(x.Request)
	// A cookie is a key too, and the others would hide an echo in compression.
	for _, name := range []string{"Cookie", "Sec-Websocket-Extensions", "Grpc-Accept-Encoding"} {
		x.Request.Header.Del(name)
	}
	reply, err := next()
	if err != nil {
		return nil, err
	}
	if err := httpbody.MakePlain(reply); err != nil {
		return nil, &proxy.Refusal{Detail: "the reply was withheld, as it cannot be searched for the secret: " + err.Error()}
	}
	maskReply(reply, sw.masks())
	return reply, nil
}

type swap struct {
	own Set
	// encoded holds the Basic values that were sent.
	encoded []mask
	swapped bool
}

// apply returns what is wrong with the request, or "".
func (sw *swap) apply(x *proxy.Exchange) string {
	header := x.Request.Header
	for name, values := range header {
		// Some servers read X_Api_Key as X-Api-Key.
		field := http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
		for i, value := range values {
			ok := true
			if field == "Authorization" {
				values[i], ok = sw.authorization(value)
			} else if slices.Contains(keyFields, field) {
				values[i], ok = sw.key(value)
			}
			if !ok {
				return "in " + field
			}
		}
	}
	switch {
	case hasKeyInQuery(x) || strings.Contains(strings.Join(header["Sec-Websocket-Protocol"], ","), "api-key"):
		return "a key belongs in a request header"
	case sw.swapped && !x.TLS:
		return "a secret is sent only over TLS"
	case sw.swapped && x.Request.Method == http.MethodTrace:
		return "TRACE would echo the secret"
	}
	return ""
}

// key passes an empty value, which SDKs send for a key that they were not given.
func (sw *swap) key(value string) (string, bool) {
	for _, c := range sw.own {
		if value == c.Placeholder {
			sw.swapped = true
			return c.secret, true
		}
	}
	return value, value == ""
}

func (sw *swap) authorization(value string) (string, bool) {
	scheme, token, hasScheme := strings.Cut(value, " ")
	token = strings.TrimSpace(token)
	switch {
	case !hasScheme && !strings.EqualFold(scheme, "Bearer"):
		return sw.key(value)
	case strings.EqualFold(scheme, "Basic"):
		token, ok := sw.basic(token)
		return scheme + " " + token, ok
	case strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "token"):
		token, ok := sw.key(token)
		return strings.TrimSpace(scheme + " " + token), ok
	}
	return "", false
}

// basic takes the placeholder as the password or as the user. Servers read a
// token in either half, so the other half must not be able to hold one.
func (sw *swap) basic(encoded string) (string, bool) {
	const longestUserName = 39
	pair, err := base64.StdEncoding.DecodeString(encoded)
	user, password, _ := strings.Cut(string(pair), ":")
	ok := false
	if password == "" || password == "x-oauth-basic" {
		user, ok = sw.key(user)
	} else if own, isOwn := sw.key(user); isOwn || len(user) <= longestUserName || strings.Contains(user, "@") {
		user = own
		password, ok = sw.key(password)
	}
	sent := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
	if shown := base64.StdEncoding.EncodeToString(pair); len(shown) == len(sent) && shown != sent {
		sw.encoded = append(sw.encoded, newMask(sent, shown))
	} else if shown != sent {
		ok = false
	}
	return sent, ok && err == nil
}

func hasKeyInQuery(x *proxy.Exchange) bool {
	google := strings.HasSuffix(x.Target.Host.Name(), ".googleapis.com") || x.Request.Header["X-Goog-Api-Key"] != nil
	u := *x.Request.URL
	u.RawQuery = strings.ReplaceAll(u.RawQuery, ";", "&")
	for name, values := range u.Query() {
		switch strings.TrimPrefix(strings.ToLower(name), "$") {
		case "access_token", "api_key", "apikey", "api-key", "oauth_token", "private_token", "bearer_token":
			return true
		case "key":
			if google || strings.HasPrefix(values[0], "AIza") {
				return true
			}
		}
	}
	return false
}
