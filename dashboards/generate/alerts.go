package main

import (
	"bytes"
	"strings"

	"go.yaml.in/yaml/v3"
)

type alert struct {
	Name   string `yaml:"alert"`
	Expr   string `yaml:"expr"`
	For    string `yaml:"for,omitempty"`
	Labels struct {
		Severity string `yaml:"severity"`
	} `yaml:"labels"`
	Annotations struct {
		Summary string `yaml:"summary"`
	} `yaml:"annotations"`
}

func newAlert(name, severity, expr, summary string) alert {
	a := alert{Name: name, Expr: expr}
	a.Labels.Severity, a.Annotations.Summary = severity, summary
	return a
}

// alerts keep text that the task chose out of their summaries, which end up in chat and mail.
func alerts() []alert {
	// A monitor's series have no namespace and no workload, and so its alerts have none.
	recent := func(family, matchers string, by ...string) string {
		labels := append([]string{"instance", "namespace", "workload"}, by...)
		return counter{family, matchers}.sum(fiveMinutes, strings.Join(labels, ", "))
	}
	down := newAlert("PosternMonitorDown", "warning", `up{job="postern"} == 0 or absent(up{job="postern"})`,
		"The monitor does not answer, so no other alert can fire.")
	down.For = "2m"
	return []alert{
		newAlert("PosternDenialBurst", "warning", recent("denials", "")+" >= 100",
			"{{ $value }} attempts were refused within five minutes."),
		newAlert("PosternDNSTunnel", "critical",
			recent("dns_long_names", "")+" >= 10\nor "+recent("denials", `{proto="dns",host="other"}`)+" >= 50",
			"A task looked up many long or different names, as a DNS tunnel does."),
		newAlert("PosternLocalAddress", "critical", recent("address_denials", `{kind=~"localhost|private"}`, "kind")+" > 0",
			"A task tried to reach a {{ $labels.kind }} address."),
		newAlert("PosternForeignCredential", "critical", recent("denials", `{reason="credential"}`, "host")+" > 0",
			"A task sent a key that is not the one it was given."),
		newAlert("PosternCredentialFile", "critical", recent("file_attempts", `{target="credential",expected="false"}`)+" > 0",
			"A program looked for a credential file that it has no business with."),
		newAlert("PosternRecordUnreadable", "warning", recent("unreadable_records", "", "cause")+" > 0",
			"A record could not be read in full ({{ $labels.cause }}); the monitor's output names it."),
		down,
	}
}

func alertRules() ([]byte, error) {
	type group struct {
		Name  string  `yaml:"name"`
		Rules []alert `yaml:"rules"`
	}
	out := bytes.NewBufferString("# Generated from dashboards/generate by `make dashboards`.\n")
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := encoder.Encode(map[string][]group{"groups": {{"postern", alerts()}}}); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}
