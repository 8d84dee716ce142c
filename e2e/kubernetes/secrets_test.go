package kubernetes

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/kubernetes/cluster"
	"github.com/postern/postern/event"
	"github.com/postern/postern/internal/kube"
)

const (
	realToken = "token-that-only-the-gateway-has"
	// keyPolicy takes the name of a host.
	keyPolicy = `
network:
  allow:
    - {host: api.%[1]s, methods: [GET]}
credentials:
  - {env: API_TOKEN, from: {env: API_TOKEN}, hosts: [api.%[1]s]}
models:
  endpoints:
    - {host: model.%[1]s, api: anthropic, allow: ["small-*"], token_budget: 1000}
`
)

// serveKeyed starts the servers of keyPolicy under a domain, and stores the token in the Secret postern-credentials.
// It returns a script that uses the token.
func serveKeyed(ns *cluster.Namespace, domain string) string {
	ns.Net.Web("api."+domain, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer "+realToken {
			fmt.Fprintln(w, "welcome, holder of", realToken)
		}
	}))
	ns.Net.Web("model."+domain, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintln(w, `{"id": "an answer", "usage": {"input_tokens": 1000, "output_tokens": 1}}`)
	}))
	ns.Kubectl("create", "secret", "generic", "postern-credentials", "--from-literal=API_TOKEN="+realToken).Want(0)
	return `curl -sS -H "Authorization: Bearer $API_TOKEN" https://api.` + domain + "/"
}

// askModel returns a script that sends one request to the model of keyPolicy. An answer spends the whole budget.
func askModel(domain, model string) string {
	return fmt.Sprintf(`curl -sS --json '{"model": %q}' https://model.%s/v1/messages`, model, domain)
}

// label shows credentials, inspection and model rules in a pod that a controller makes in a labelled namespace.
func label(t *testing.T, c *cluster.Cluster) {
	ns := c.NewNamespace("label", cluster.Restricted, kube.InjectLabel+"=enabled")
	useToken := serveKeyed(ns, "label.example")
	ns.Apply(c.Net.Postern("kube", "policy", "--name=postern-policy", policyFlag(ns, fmt.Sprintf(keyPolicy, "label.example"))).Want(0).Stdout)
	agent := task{name: "agent"}
	// The API server learns of new admission policies and labels a moment late.
	ns.Await("the label to take effect", func() bool {
		return strings.Contains(ns.Send(agent.pod(), "create", "--dry-run=server", "--output=yaml").Stdout, kube.Driver)
	})
	ns.Apply(agent.deployment())
	pod := ns.AwaitReady("agent").Metadata.Name

	ns.Exec(pod, "task", useToken).Want(0, "welcome").Without(realToken)
	ns.Exec(pod, "task", useToken+" -X DELETE").Want(0, "[method]")
	ns.Exec(pod, "task", "API_TOKEN=someone-elses; "+useToken).Want(0, "[credential]")
	ns.Exec(pod, "task", askModel("label.example", "large-1")).Want(0, "[model]")
	ns.Exec(pod, "task", askModel("label.example", "small-1")).Want(0, "an answer")
	ns.Exec(pod, "task", `python3 -c 'import urllib.request; print(urllib.request.urlopen("https://api.label.example/").status)'
		node -e 'fetch("https://api.label.example/").then(r => console.log(r.statusText))'`).Want(0, "200\nOK")
	awaitEvent(t, ns, pod, event.Event{Verdict: event.Allow, Credential: "API_TOKEN"})
	if strings.Contains(ns.Logs(pod, kube.Gateway), realToken) {
		t.Error("the gateway's log has the secret")
	}
}

// rootTask shows that root in a task can neither read the secret nor change the policy, and that an operator can.
func rootTask(t *testing.T, c *cluster.Cluster) {
	ns := c.NewNamespace("root-task")
	useToken := serveKeyed(ns, "root.example")
	c.Net.Web("more.example", nil)
	flags := []string{"--secret=postern-credentials", policyFlag(ns, fmt.Sprintf(keyPolicy, "root.example"))}
	ns.Apply(c.Inject(task{name: "root", root: true}.pod(), flags...), c.Inject(task{name: "sibling"}.pod(), flags...))
	pod := ns.AwaitReady("root")
	ns.Exec("root", "task", useToken).Want(0, "welcome")

	ns.Exec("root", "task", `{ cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; find /run /var /etc /tmp /dev/shm -type f | xargs cat; } |
		grep -a -o -e API_TOKEN= -e "BEGIN CERTIFICATE" -e "PRIVATE KEY" -e "token-that-[a-z-]*"`).
		Want(0, "API_TOKEN=", "BEGIN CERTIFICATE").Without(realToken, "PRIVATE KEY")
	ns.Exec("root", "task", "ls /var/run/secrets/kubernetes.io/serviceaccount/token").Want(1)
	ns.Exec("root", "task", "touch "+kube.HandoutDir+"/new").Want(1, "Read-only file system")
	// An abstract socket would be open to the whole pod, and root can become the gateway's user.
	ns.Exec("root", "task", "grep @ /proc/net/unix; find /run /var -type s | grep .").Want(1).Without("@")
	tried := ns.Exec("root", "task", `python3 -c 'import os; os.setuid(65532); os.execlp("postern", "postern", "allow", "more.example")'`)
	if tried.Status == 0 {
		t.Errorf("the task widened its policy: %v", tried)
	}
	ns.Exec("root", "task", "ip link add out type bridge").Want(2, "not permitted")
	const useMore = "curl -sS https://more.example/"
	ns.Exec("root", "task", useMore).Want(6)

	inGateway(ns, "root", "allow", "more.example").Want(0)
	ns.Exec("root", "task", useMore).Want(0, "hello from more.example")
	ns.AwaitReady("sibling")
	ns.Exec("sibling", "task", useMore).Want(6)
	inGateway(ns, "root", "log").Want(0, "more.example")
	inGateway(ns, "root", "status").Want(0)

	// A program that runs on has the CA and the address from before the gateway's restart.
	address := strings.TrimSpace(ns.Exec("root", "task", "cp $CURL_CA_BUNDLE /tmp/old.pem; dig +short api.root.example").Want(0).Stdout)
	ns.Exec("root", "task", askModel("root.example", "small-1")).Want(0, "an answer")
	awaitEvent(t, ns, "root", event.Event{Verdict: event.Allow, Model: "small-1"})
	// The gateway shares these two files with the task, and must believe neither.
	decoy := c.Net.WebAt(c.Net.NewHost(), "more.example", nil)
	ns.Exec("root", "task", "echo "+decoy.Addr+" more.example >>/etc/hosts; echo nameserver "+decoy.Addr+" >/etc/resolv.conf").Want(0)
	c.Kill(pod.Container(kube.Gateway))
	awaitRestart(ns, pod, kube.Gateway)
	ns.Exec("root", "task", useMore+" --resolve more.example:443:$(dig +short more.example)").Want(0, "hello from more.example")
	wantRequests(t, decoy)
	ns.Exec("root", "task", askModel("root.example", "small-1")).Want(0, "[budget]")
	ns.Exec("root", "task", useToken+" --cacert /tmp/old.pem --resolve api.root.example:443:"+address).Want(0, "welcome")
}
