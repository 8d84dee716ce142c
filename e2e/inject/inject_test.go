// Package inject tests `postern kube inject` and `postern kube policy`, which need no cluster.
package inject

import (
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/e2e/testnet"
)

func TestMain(m *testing.M) { os.Exit(testnet.Main(m.Run)) }

const pod = "kind: Pod\nmetadata:\n  name: p\nspec:\n  containers:\n  - name: task\n"

func TestManual(t *testing.T) {
	t.Parallel()
	testnet.New(t).FollowPage("docs/kubernetes.md")
}

func TestGatewayGetsTheFlags(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Write("pod.yaml", pod)
	n.Write("policy.yaml", "network:\r\n  allow: [a.example] # $1\r\n")
	result := n.Postern("kube", "inject", "--image", "x", "-f", "pod.yaml", "--policy", "policy.yaml", "--ask=false", "--audit", "--ask-timeout", "90s",
		"--env", "A=1,$(B)", "--deny", "c.example", "--allow", "*.b.example,d.example", "--preset", "anthropic")
	result.Want(0, "no --secret")
	var injected struct {
		Spec struct {
			InitContainers []struct {
				Args []string
				Env  []struct{ Value string }
			} `yaml:"initContainers"`
		}
	}
	testnet.Must(t, yaml.Unmarshal([]byte(result.Stdout), &injected))
	gateway := injected.Spec.InitContainers[0]
	const want = "kube gateway --preset=anthropic --allow=*.b.example,d.example --deny=c.example --env=A=1,$$(B) --audit --ask=false --ask-timeout=1m30s"
	if strings.Join(gateway.Args, " ") != want || gateway.Env[0].Value != "network:\n  allow: [a.example] # $$1\n" {
		t.Errorf("the gateway got %q", gateway)
	}
}

func TestOutputOwesNothingToTheMachine(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Write("pod.yaml", pod)
	const commands = "postern kube inject --image x --preset claude-code --secret keys < pod.yaml && postern kube policy --preset claude-code"
	before := n.Shell(commands)
	before.Want(0, "name: ANTHROPIC_API_KEY", "  ANTHROPIC_API_KEY: ")
	n.Policy("environment: {set: {MINE: x}}")
	n.Write("postern.yaml", "environment: {set: {OURS: x}}")
	after := n.Shell("export ANTHROPIC_API_KEY=real ANTHROPIC_BASE_URL=https://own.example; " + commands)
	if after.Stdout != before.Stdout {
		t.Errorf("got\n%s%s\nwant\n%s", after.Stdout, after.Stderr, before.Stdout)
	}
}

func TestBadInputPrintsNoManifest(t *testing.T) {
	t.Parallel()
	n := testnet.New(t)
	n.Write("pod.yaml", pod)
	n.Write("two.yaml", pod+"---\n"+pod+"  hostPID: true\n")
	n.Write("policy.yaml", "network:\n  alow: [a.example]\n")
	for command, want := range map[string]string{
		"inject -f two.yaml":                                   "two.yaml:8: pod/p: spec.hostPID",
		"inject -f pod.yaml":                                   "name it with --image",
		"inject -f absent.yaml":                                "cannot read the manifest",
		"inject -f pod.yaml -f two.yaml":                       "only once",
		"inject -f - < /dev/null":                              "stdin has no pod",
		"inject -f pod.yaml --policy policy.yaml":              "policy.yaml:2",
		"inject -f pod.yaml --env HOME":                        "has no value",
		"inject -f pod.yaml --secret ''":                       "empty value",
		"inject -f pod.yaml --policy-configmap ''":             "is not a name",
		"inject -f pod.yaml --policy-configmap a --preset npm": "cannot be combined",
		"policy --policy policy.yaml --policy pod.yaml":        "only one --policy",
		"policy --name My_Policy":                              "is not a name",
		"policy --allow 'a b/c'":                               "--allow",
	} {
		result := n.Shell("postern kube " + command)
		result.Want(2, want)
		if result.Stdout != "" {
			t.Errorf("%s printed %s", command, result.Stdout)
		}
	}
}
