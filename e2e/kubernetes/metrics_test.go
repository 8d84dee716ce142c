package kubernetes

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/postern/postern/e2e/kubernetes/cluster"
	"github.com/postern/postern/e2e/testnet"
	"github.com/postern/postern/event"
)

const (
	metricsNamespace = "metrics"
	metricsJobs      = 20
	metricsAgent     = "127.0.0.1:9733"
)

// metricsJob fetches an allowed page, is refused one name, and is refused an address some times.
// Without its options, nslookup would ask a slow gateway twice.
const metricsJob = `---
apiVersion: batch/v1
kind: Job
metadata: {name: short-%d}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: task
          image: %s
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          command: [sh, -ec]
          args:
            - |
              wget -qO- http://counted.example/
              nslookup -type=a -retry=1 -timeout=60 unlisted.example. || true
              for i in $(seq %d); do wget -qO- http://203.0.113.11/ || true; done
`

func metricsAddressDenials(job int) int { return 1 + job%3 }

// metricsDenials is how many attempts of all the Jobs are refused.
func metricsDenials() float64 {
	denials := 0
	for job := range metricsJobs {
		denials += 1 + metricsAddressDenials(job)
	}
	return float64(denials)
}

// metrics shows that Prometheus counts Jobs that came and went without a scrape.
func metrics(t *testing.T, c *cluster.Cluster) {
	c.Net.Web("counted.example", nil)
	ns := c.NewNamespace(metricsNamespace, cluster.Restricted)
	var jobs strings.Builder
	for job := range metricsJobs {
		fmt.Fprintf(&jobs, metricsJob, job, cluster.Busybox, metricsAddressDenials(job))
	}
	ns.Apply(c.Inject(jobs.String(), "--allow", "counted.example"))
	complete := func(pod cluster.Pod) bool { return pod.Status.Phase == "Succeeded" }
	var pods []cluster.Pod
	for job := range metricsJobs {
		pods = append(pods, ns.AwaitPod(fmt.Sprintf("short-%d-", job), "complete", complete))
	}
	prometheus := startMetricsPrometheus(t, c) // It waits five seconds before its first scrape, so it starts before the rest.
	var logged testnet.Events
	for _, pod := range pods {
		logged = append(logged, eventsOf(t, ns, pod.Metadata.Name)...)
	}
	denials := metricsDenials()
	if got := logged.Like(event.Event{Verdict: event.Deny}).Sum().Count; float64(got) != denials {
		t.Errorf("the gateways logged %d denials, want %v", got, denials)
	}
	ns.Kubectl("delete", "jobs", "--all", "--wait=false").Want(0)
	c.Await("the Jobs' pods to go", func() bool { return len(ns.Pods("")) == 0 })

	const ours = `{namespace="` + metricsNamespace + `"}`
	c.Await("a scrape without the Jobs' pods", func() bool {
		const active = "postern_runs_active" + ours
		at, err := prometheus.query("max(timestamp(" + active + ")) and sum(" + active + ") == 0")
		if err != nil || at == 0 {
			return false
		}
		prometheus.at = strconv.FormatFloat(at, 'f', 3, 64)
		return true
	})
	prometheus.want("postern_denials_total"+ours, denials)
	for job := range metricsJobs {
		series := fmt.Sprintf(`postern_denials_total{namespace=%q,workload="job/short-%d"`, metricsNamespace, job)
		prometheus.want(series+`,host="unlisted.example"}`, 1)
		prometheus.want(series+`,host="203.0.113.11"}`, float64(metricsAddressDenials(job)))
	}

	prometheus.wantPanels("fleet.json", ".*", map[string]float64{
		"Denials": denials, "Workloads with denials": metricsJobs, "Denials by namespace": denials, "Top refused workloads": denials,
		"Refused hosts by workload": denials, "Denials by node": denials, "Gateway starts by workload": metricsJobs,
		"Bytes sent by workload": float64(logged.Sum().BytesSent), "Machines": 1,
	})
	oneJob := float64(1 + metricsAddressDenials(2))
	prometheus.wantPanels("overview.json", "job/short-2", map[string]float64{
		"Denials": oneJob, "Denials, all time": oneJob, "Top refused hosts": oneJob, "Runs": 1, "Allowed connections": 1,
	})
}

// metricsOutlastTheAgent checks, after the agent has been killed or replaced, the totals that metrics has left.
func metricsOutlastTheAgent(t *testing.T, c *cluster.Cluster) {
	if c.Get("/api/v1/namespaces/"+metricsNamespace, nil) != nil {
		metrics(t, c) // -run has left it out
	}
	var page []byte
	c.Await("the agent's metrics", func() bool {
		reply, err := metricsClient(c).Get("http://" + metricsAgent + "/metrics")
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		page, err = io.ReadAll(reply.Body)
		return err == nil && reply.StatusCode == http.StatusOK
	})
	var denials float64
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, "postern_denials_total{") && strings.Contains(line, `namespace="`+metricsNamespace+`"`) {
			value, err := strconv.ParseFloat(strings.Fields(line)[1], 64)
			testnet.Must(t, err)
			denials += value
		}
	}
	if denials != metricsDenials() {
		t.Errorf("the agent now has %v denials of the Jobs, want %v", denials, metricsDenials())
	}
}

func metricsClient(c *cluster.Cluster) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: c.Net.Host.DialContext, DisableKeepAlives: true}}
}

// metricsPrometheus is a real Prometheus on the node, which scrapes the agent.
type metricsPrometheus struct {
	t      *testing.T
	client *http.Client
	// at is the time that queries ask about, or "" for now. On a busy machine, a later scrape may time out and hide every series.
	at string
}

func startMetricsPrometheus(t *testing.T, c *cluster.Cluster) metricsPrometheus {
	dir := t.TempDir()
	config := `{global: {scrape_interval: 1s}, scrape_configs: [{job_name: postern, static_configs: [{targets: ["` + metricsAgent + `"]}]}]}`
	testnet.Must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	command := c.Command("exec prometheus --config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:9090")
	command.Dir = dir
	c.Net.Host.Start(command)
	return metricsPrometheus{t: t, client: metricsClient(c)}
}

// query adds up what Prometheus answers.
func (p metricsPrometheus) query(expr string) (float64, error) {
	reply, err := p.client.PostForm("http://127.0.0.1:9090/api/v1/query", url.Values{"query": {"sum(" + expr + ")"}, "time": {p.at}})
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct{ Value [2]json.Number }
		}
	}
	if err := json.NewDecoder(reply.Body).Decode(&answer); err != nil {
		return 0, err
	}
	if answer.Error != "" {
		return 0, fmt.Errorf("%s: %s", expr, answer.Error)
	}
	if len(answer.Data.Result) == 0 {
		return 0, nil
	}
	return answer.Data.Result[0].Value[1].Float64()
}

func (p metricsPrometheus) want(expr string, want float64) {
	p.t.Helper()
	got, err := p.query(expr)
	testnet.Must(p.t, err)
	if got != want {
		p.t.Errorf("%s is %v, want %v", expr, got, want)
	}
}

// wantPanels checks a dashboard that is filtered to the Jobs' namespace and to a
// workload. The panels of the fleet view that want leaves out must show 0 or nothing.
func (p metricsPrometheus) wantPanels(file, workload string, want map[string]float64) {
	content, err := os.ReadFile(filepath.Join(testnet.Checkout(p.t), "dashboards", file))
	testnet.Must(p.t, err)
	var board struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	testnet.Must(p.t, json.Unmarshal(content, &board))
	variables := strings.NewReplacer("${__range_s}", "3600", "${__interval_ms}", "3600000",
		"$instance", ".*", "$namespace", metricsNamespace, "$workload", workload)
	for _, panel := range board.Panels {
		if value, listed := want[panel.Title]; listed || file == "fleet.json" {
			p.want(variables.Replace(panel.Targets[0].Expr), value)
		}
		delete(want, panel.Title)
	}
	if len(want) > 0 {
		p.t.Errorf("%s lacks the panels %v", file, want)
	}
}
