package pod

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/gateway/upstream"
	"github.com/postern/postern/internal/kube"
	"github.com/postern/postern/internal/kube/registries"
	"github.com/postern/postern/internal/policy"
	"github.com/postern/postern/internal/session"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/hostpath"
)

const (
	// rootsKey, in a Secret or in the policy's ConfigMap, holds more authorities to trust.
	rootsKey = "ca.crt"
	// googleKey holds application default credentials.
	googleKey = "GOOGLE_APPLICATION_CREDENTIALS"
	// rereadAfter lets a Secret be rotated. The kubelet takes about as long again to bring a change.
	rereadAfter = policy.Interval(time.Minute)
)

// secrets are the keys of the Secrets that the gateway mounts. Each stands for the variable of its name.
type secrets struct {
	dir    string
	values map[string]string
	used   map[string]bool
}

// useSecrets points the policy's credentials at the files in dir. It also takes a company's proxy and authorities from there.
func useSecrets(p policy.Policy, dir string, console session.Console) (policy.Policy, error) {
	values, err := readKeys(dir)
	if err != nil {
		return p, fmt.Errorf("cannot read the Secrets: %w", err)
	}
	s := secrets{dir: dir, values: values, used: make(map[string]bool)}
	p.Credentials = slices.Clone(p.Credentials)
	for i := range p.Credentials {
		if err := s.supply(&p.Credentials[i]); err != nil {
			return p, err
		}
	}
	if err := s.exportSettings(); err != nil {
		return p, err
	}
	for _, proxy := range upstream.Find(p.Network.UpstreamProxy, os.Getenv).ByOpening {
		if proxy.TLS {
			return p, tlsProxyError()
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !s.used[key] {
			console.Warn("no credential of the policy uses the Secret's key %s", key)
		}
	}
	return p, nil
}

func (s secrets) take(key string) string {
	s.used[key] = true
	return strings.TrimSpace(s.values[key])
}

func (s secrets) supply(c *policy.Credential) error {
	switch {
	case c.From.Login != nil:
		s.supplyKey(c, c.Env, registries.SecretKey(*c))
	case c.From.Provider == policy.ProviderAWSProfile:
		id := s.take("AWS_ACCESS_KEY_ID")
		if id == "" {
			return missing(c, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
		}
		key := id + " " + s.take("AWS_SECRET_ACCESS_KEY") + " " + s.take("AWS_SESSION_TOKEN")
		c.From = policy.Source{Provider: policy.ProviderAWSKey, Value: key}
	case c.From.Provider == policy.ProviderGoogle:
		if s.take(googleKey) == "" {
			return missing(c, googleKey)
		}
		c.From.File = filepath.Join(s.dir, googleKey)
	case filepath.Dir(c.From.File) == s.dir:
		s.take(filepath.Base(c.From.File))
		c.Refresh = cmp.Or(c.Refresh, rereadAfter)
	case len(c.From.Env) > 0:
		return s.supplyVariable(c)
	default: // A file or a command may be one of the user's machine.
		if isInImage(c.From) {
			return nil
		}
		c.From = policy.Source{Env: []string{c.Env}}
		c.Refresh = 0
		return s.supplyVariable(c)
	}
	return nil
}

// isInImage reports whether the gateway's container has a source's file or program.
func isInImage(from policy.Source) bool {
	if len(from.Command) == 0 {
		return from.File == "" || hostpath.Exists(from.File)
	}
	_, err := exec.LookPath(from.Command[0])
	return err == nil
}

// supplyKey has the credential read from the first of the keys that a Secret has, and reports whether there is one.
func (s secrets) supplyKey(c *policy.Credential, keys ...string) bool {
	for _, key := range keys {
		if s.take(key) != "" {
			c.From = policy.Source{File: filepath.Join(s.dir, key), Login: c.From.Login}
			c.Refresh = rereadAfter
			return true
		}
	}
	return false
}

// supplyVariable leaves the credential alone if only the gateway's own variables have it.
func (s secrets) supplyVariable(c *policy.Credential) error {
	isSet := func(name string) bool { return os.Getenv(name) != "" }
	if s.supplyKey(c, c.From.Env...) || c.Optional || slices.ContainsFunc(c.From.Env, isSet) {
		return nil
	}
	return missing(c, strings.Join(c.From.Env, " or "))
}

func missing(c *policy.Credential, keys string) error {
	return cure.With(fmt.Errorf("credential %s: no Secret of the pod has the key %s", c.Env, keys),
		"Put it into a Secret, and name that with `postern kube inject --secret`")
}

// exportSettings sets the variables from which a session learns of a proxy and of authorities.
func (s secrets) exportSettings() error {
	for key := range s.values {
		if !slices.Contains([]string{"http_proxy", "https_proxy", "all_proxy", "no_proxy"}, strings.ToLower(key)) {
			continue
		}
		if err := os.Setenv(key, s.take(key)); err != nil {
			return fmt.Errorf("the Secret's key %s: %w", key, err)
		}
	}
	s.take(rootsKey)
	roots := filepath.SplitList(os.Getenv("SSL_CERT_DIR"))
	for _, dir := range []string{s.dir, kube.PolicyDir} {
		path := filepath.Join(dir, rootsKey)
		if hostpath.Exists(path) {
			roots = append(roots, path)
		}
	}
	return os.Setenv("SSL_CERT_DIR", strings.Join(roots, ":"))
}
