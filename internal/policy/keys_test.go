package policy

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"github.com/postern/postern/internal/sys/xdg"
)

// key is what the tests need to be told about one field of Policy.
type key struct {
	// sample is a policy file that sets the field.
	sample string
	// notInFiles is for a field that only a flag or a preset sets.
	notInFiles bool
	// isWhole is for a preset's struct whose own fields are no keys.
	isWhole bool
	// secret fields stay out of the record.
	secret bool
	// restricts is set if a run gets wider when the sample is deleted.
	restricts bool
	// hostOnly is set if `trust` refuses the sample, and so need not show it.
	hostOnly bool
	// goesWithSource is set if a later proxy or credential source replaces the field too.
	goesWithSource bool
	// givesWay is set if any other rule for the host removes the field's rule.
	givesWay bool
}

// keys has a row for each field of Policy, at any depth. A field without one fails the tests.
var keys = map[string]key{
	"Presets":       {sample: "presets: go"},
	"HomeFiles":     {notInFiles: true, secret: true},
	"NoCredentials": {notInFiles: true},
	"Caches":        {notInFiles: true, secret: true},
	"Packages":      {notInFiles: true, isWhole: true, secret: true},
	"Setup":         {notInFiles: true, isWhole: true, secret: true},
	"SystemFiles":   {notInFiles: true, secret: true},
	"Notes":         {notInFiles: true, secret: true},

	"Network.Allow.Pattern":         {sample: "network: {allow: a.test}"},
	"Network.Allow.Addresses":       {sample: "network: {allow: {host: a.test, addresses: 10.0.0.0/8}}"},
	"Network.Allow.Methods":         {sample: "network: {allow: {host: a.test, methods: GET}}", restricts: true},
	"Network.Allow.Paths":           {sample: "network: {allow: {host: a.test, paths: /a}}", restricts: true},
	"Network.Allow.Inspect":         {sample: "network: {allow: {host: a.test, inspect: true}}", restricts: true},
	"Network.Allow.Upgrade":         {sample: "network: {allow: {host: a.test, paths: /a, upgrade: true}}", restricts: true},
	"Network.Allow.Protocol":        {sample: "network: {allow: {host: 'a.test:443', protocol: tcp}}"},
	"Network.Allow.Records":         {sample: "network: {allow: {host: a.test, records: [SRV, TXT]}}"},
	"Network.Allow.Fallback":        {notInFiles: true, givesWay: true},
	"Network.Allow.Git.Repos":       {sample: "network: {allow: {host: a.test, git: {repos: a/b}}}", restricts: true},
	"Network.Allow.Git.Push":        {sample: "network: {allow: {host: a.test, git: {repos: a/b, push: 'agent/*'}}}", restricts: true},
	"Network.Allow.GraphQL":         {sample: "network: {allow: {host: a.test, graphql: createPullRequest}}", restricts: true},
	"Network.Allow.FollowRedirects": {sample: "network: {allow: {host: a.test, follow_redirects: true}}", restricts: true},

	"Network.Defaults":       {notInFiles: true, isWhole: true, secret: true},
	"Network.Deny":           {sample: "network: {deny: a.test}", restricts: true},
	"Network.HostPorts":      {sample: "network: {host_ports: 80}"},
	"Network.LocalhostPorts": {sample: "network: {localhost_ports: 5432}"},
	"Network.Publish.Host":   {sample: "network: {publish: 80}"},
	"Network.Publish.Box":    {sample: "network: {publish: 80}"},
	"Network.SyntheticRange": {sample: "network: {synthetic_range: 100.80.0.0/16}"},

	"Network.UpstreamProxy.Address":  {sample: proxySample, hostOnly: true, goesWithSource: true},
	"Network.UpstreamProxy.User":     {sample: proxySample, hostOnly: true, goesWithSource: true, secret: true},
	"Network.UpstreamProxy.Password": {sample: proxySample, hostOnly: true, goesWithSource: true, secret: true},
	"Network.UpstreamProxy.TLS":      {sample: "network: {upstream_proxy: 'https://a.test'}", hostOnly: true, goesWithSource: true},
	"Network.UpstreamProxy.None":     {sample: "network: {upstream_proxy: none}", hostOnly: true, goesWithSource: true},
	"Network.UpstreamProxy.Except":   {sample: proxySample, hostOnly: true},

	"Filesystem.Read":     {sample: "filesystem: {read: a}", restricts: true},
	"Filesystem.Write":    {sample: "filesystem: {write: a}"},
	"Filesystem.Hide":     {sample: "filesystem: {hide: a}", restricts: true},
	"Filesystem.Keep":     {sample: "filesystem: {keep: ~/a}"},
	"Filesystem.Devices":  {sample: "filesystem: {devices: /dev/kvm}"},
	"Filesystem.GPU":      {notInFiles: true},
	"Filesystem.SSHAgent": {notInFiles: true},

	"Environment.Pass": {sample: "environment: {pass: A}"},
	"Environment.Set":  {sample: "environment: {set: {A: b}}"},

	"Credentials.Env":           {sample: "credentials: {env: A}"},
	"Credentials.Hosts":         {sample: "credentials: {env: A, hosts: a.test}"},
	"Credentials.From.Env":      {sample: sourceSample("{env: B}"), hostOnly: true, goesWithSource: true},
	"Credentials.From.File":     {sample: sourceSample("{file: b}"), hostOnly: true, goesWithSource: true},
	"Credentials.From.Command":  {sample: sourceSample("{command: b}"), hostOnly: true, goesWithSource: true, secret: true},
	"Credentials.Optional":      {sample: sourceSample("{env: B}, optional: true"), hostOnly: true, goesWithSource: true},
	"Credentials.Refresh":       {sample: sourceSample("{file: b}, refresh: 10m"), hostOnly: true, goesWithSource: true},
	"Credentials.Header":        {sample: "credentials: {env: A, header: X-Token}"},
	"Credentials.Query":         {sample: "credentials: {env: A, query: key}"},
	"Credentials.From.Value":    {notInFiles: true, goesWithSource: true, secret: true},
	"Credentials.From.Login":    {notInFiles: true, isWhole: true, goesWithSource: true, secret: true},
	"Credentials.From.Provider": {notInFiles: true, goesWithSource: true},
	"Credentials.Cure":          {notInFiles: true, goesWithSource: true, secret: true},
	"Credentials.SystemFiles":   {notInFiles: true, secret: true},

	"Ask":              {sample: "ask: true"},
	"Tier":             {sample: "tier: vm", restricts: true},
	"VM.Kernel":        {sample: "vm: {kernel: /a}", hostOnly: true},
	"VM.Root":          {sample: "vm: {root: true}"},
	"VM.Emulate":       {sample: "vm: {emulate: true}", hostOnly: true},
	"Limits.Memory":    {sample: "limits: {memory: 4G}", restricts: true},
	"Limits.Processes": {sample: "limits: {processes: 512}", restricts: true},
	"Limits.CPUs":      {sample: "limits: {cpus: 0.5}", restricts: true},
	"Limits.Scratch":   {sample: "limits: {scratch: 8GiB}", restricts: true},
	"Limits.Timeout":   {sample: "limits: {timeout: 30m}", restricts: true},

	"Tools.Name":              {sample: toolSample("commands: a"), restricts: true},
	"Tools.Commands":          {sample: toolSample("commands: [npm install]"), restricts: true},
	"Tools.Presets":           {sample: toolSample("presets: go"), restricts: true},
	"Tools.Network.Allow":     {sample: toolSample("network: {allow: a.test}"), isWhole: true, restricts: true},
	"Tools.Network.Deny":      {sample: toolSample("network: {deny: a.test}"), restricts: true},
	"Tools.Network.HostPorts": {sample: toolSample("network: {host_ports: 80}"), restricts: true},
	"Tools.Credentials":       {sample: toolSample("credentials: A"), restricts: true},
	"Tools.Filesystem.Read":   {sample: toolSample("filesystem: {read: a}"), restricts: true},
	"Tools.Filesystem.Write":  {sample: toolSample("filesystem: {write: a}"), restricts: true},
	"Tools.Filesystem.Hide":   {sample: toolSample("filesystem: {hide: a}"), restricts: true},
	"Tools.Environment.Pass":  {sample: toolSample("environment: {pass: A}"), restricts: true},
	"Tools.Localhost":         {sample: toolSample("localhost: shared"), restricts: true},
	"Tools.Base":              {notInFiles: true, isWhole: true, secret: true},

	"Models.Egress":                {sample: "models: {egress: none}", restricts: true},
	"Models.Endpoints.Host":        {sample: endpointSample("api: openai"), restricts: true},
	"Models.Endpoints.API":         {sample: endpointSample("api: openai"), restricts: true},
	"Models.Endpoints.BasePath":    {sample: endpointSample("base_path: /a"), restricts: true},
	"Models.Endpoints.Routes":      {sample: endpointSample("routes: GET /a"), restricts: true},
	"Models.Endpoints.Allow":       {sample: endpointSample("allow: a"), restricts: true},
	"Models.Endpoints.HostedTools": {sample: endpointSample("hosted_tools: false"), restricts: true},
	"Models.Endpoints.WebDomains":  {sample: endpointSample("web_domains: a.test"), restricts: true},
	"Models.Endpoints.TokenBudget": {sample: endpointSample("token_budget: 1"), restricts: true},
	"Models.Endpoints.BudgetOf":    {notInFiles: true, secret: true},
}

const proxySample = "network: {upstream_proxy: {url: 'http://me:word@a.test:3128', except: b.test}}"

func sourceSample(from string) string { return "credentials: {env: A, from: " + from + "}" }

func toolSample(entry string) string { return "tools: {name: a, " + entry + "}" }

func endpointSample(entry string) string { return "models: {endpoints: {host: a.test, " + entry + "}}" }

func TestEveryKeyIsParsed(t *testing.T) {
	for _, f := range policyFields() {
		k := keys[f.name]
		p, err := Parse("sample", []byte(k.sample))
		if !k.notInFiles && (err != nil || len(f.valuesIn(p)) == 0) {
			t.Errorf("%s: its sample in the table of keys, %q, does not set it (%v)", f.name, k.sample, err)
		}
	}
	if fields := policyFields(); len(fields) < len(keys) {
		t.Errorf("the table has %d rows for %d fields", len(keys), len(fields))
	}
}

func TestEveryKeyIsInTheSchema(t *testing.T) {
	schema := compileSchema(t)
	for _, f := range policyFields() {
		k := keys[f.name]
		err := schema.Validate(asJSONDocument(t, k.sample))
		if !k.notInFiles && (err != nil || k.sample == "") {
			t.Errorf("%s: the schema must accept its sample in the table of keys, %q (%v)", f.name, k.sample, err)
		}
	}
}

func TestEveryKeyIsMerged(t *testing.T) {
	for _, f := range policyFields() {
		without, with := f.examples(t)
		orders := map[string][]Policy{"alone": {with}, "in the later source": {without, with}}
		if !keys[f.name].goesWithSource {
			orders["in the earlier source"] = []Policy{with, without}
		}
		if keys[f.name].givesWay {
			orders = map[string][]Policy{"alone": {with}}
		}
		for order, sources := range orders {
			var merged Policy
			for _, source := range sources {
				merged.Merge(source)
			}
			isExample := func(value reflect.Value) bool {
				return reflect.DeepEqual(value.Interface(), f.valuesIn(with)[0].Interface())
			}
			if !slices.ContainsFunc(f.valuesIn(merged), isExample) {
				t.Errorf("%s: Merge loses it when it is %s", f.name, order)
			}
		}
	}
}

func TestEveryKeyIsShownOrRefusedByTrust(t *testing.T) {
	for _, f := range policyFields() {
		k := keys[f.name]
		sample, _ := Parse("sample", []byte(k.sample)) // TestEveryKeyIsParsed reports the error
		if err := (File{Policy: sample}).CheckProjectKeys(xdg.Dirs{}); (err != nil) != k.hostOnly {
			t.Errorf("%s: the table has hostOnly %v, but CheckProjectKeys says %v", f.name, k.hostOnly, err)
		}
		if sample.restricts() != k.restricts {
			t.Errorf("%s: the table has restricts %v, unlike Policy.restricts", f.name, k.restricts)
		}
		without, with := f.examples(t)
		if !k.notInFiles && !k.hostOnly && describe(with) == describe(without) {
			t.Errorf("%s: Grants does not show it, so `trust` would approve it unseen", f.name)
		}
	}
}

func TestEveryKeyIsRecordedUnlessSecret(t *testing.T) {
	wellFormedTag := regexp.MustCompile(`^(-|[a-z_]+(,omitempty|,omitzero)?)$`)
	for _, f := range policyFields() {
		for _, step := range f.path {
			if !wellFormedTag.MatchString(step.Tag.Get("json")) {
				t.Errorf(`%s: %s needs a JSON name in lower case, or "-" if it is secret`, f.name, step.Name)
			}
		}
		without, with := f.examples(t)
		recorded, hash, err := with.Recorded()
		must(t, err)
		_, hashWithout, err := without.Recorded()
		must(t, err)
		var readBack Policy
		must(t, json.Unmarshal(recorded, &readBack))
		isRecorded := hash != hashWithout && len(f.valuesIn(readBack)) > 0
		if secret := keys[f.name].secret; isRecorded == secret {
			t.Errorf("%s: the table has secret %v, but the record holds %s", f.name, secret, recorded)
		}
	}
}

// A new key must stay out of the recorded form while it is unset, or every policy's hash would change.
func TestFormat1KeepsItsRecordedForm(t *testing.T) {
	p, err := Parse("p", []byte(read(t, "testdata/policy-v1.yaml")))
	must(t, err)
	var merged Policy
	merged.Merge(p)
	got, _, err := merged.Recorded()
	if want := read(t, "testdata/policy-v1.recorded.json"); err != nil || string(got)+"\n" != want {
		t.Errorf("got  %s (%v)\nwant %s", got, err, want)
	}
}
