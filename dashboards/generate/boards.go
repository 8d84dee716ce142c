package main

func overview() board {
	denials := counter{family: "denials"}
	refused := filtered(`{verdict="deny"}`)
	const connectTimes = `postern_upstream_connect_seconds_bucket{instance=~"$instance",namespace=~"$namespace"}`
	active := orZero("sum(postern_runs_active" + filtered("") + ")")
	return board{uid: "postern-overview", title: "Postern: overview", panels: []panel{
		warning("Denials", "Attempts refused in this time range.", denials),
		warning("Localhost and private attempts", "Refused attempts at localhost or a private or link-local address.",
			counter{"address_denials", `{kind=~"localhost|private"}`}),
		warning("Direct-address attempts", "Refused attempts at a public address without a name.", counter{"address_denials", `{kind="public"}`}),
		figure("Denials, all time", "Every denial counted, also those from before Prometheus started. "+
			"On Kubernetes, it leaves out the workloads whose series have ended.",
			orZero("sum(postern_connections_total"+refused+" or postern_dns_queries_total"+refused+")")),
		total("Runs", "Runs started in this time range.", counter{family: "runs"}),
		figure("Active runs", "Runs and pods under way.", active),

		bars("Denials by reason", "short", denials, "reason"),
		ranking("Top refused hosts", "Denials", denials, "host", "reason"),
		bars("Attempts at addresses", "short", counter{family: "address_denials"}, "kind"),
		ranking("Top refused programs", "Denials", counter{family: "program_denials"}, "program"),
		bars("Unexpected attempts on files", "short", counter{"file_attempts", `{expected="false"}`}, "target"),
		ranking("Programs that looked for credentials", "Attempts", counter{family: "credential_file_attempts"}, "program", "tool"),
		bars("Attempts from tools", "short", counter{family: "tool_attempts"}, "verdict"),
		ranking("Top refused tools", "Denials", counter{"tool_attempts", `{verdict="deny"}`}, "tool"),
		bars("Allowed connections", "short", counter{"connections", `{verdict=~"allow|audit"}`}, "proto"),
		bars("Allowed traffic", "bytes", counter{family: "bytes"}, "direction"),
		bars("DNS queries", "short", counter{family: "dns_queries"}, "verdict"),
		bars("Long DNS names", "short", counter{family: "dns_long_names"}, "verdict"),
		line("Active runs over time", "short", active, "runs"),
		line("Upstream connect time, 95th percentile", "s",
			"histogram_quantile(0.95, sum by (le) (rate("+connectTimes+"[$__rate_interval])))", "95th percentile").
			Description("On Kubernetes, it covers whole namespaces, whichever workload is chosen."),
	}}
}

func models() board {
	tokens := counter{family: "model_tokens"}
	refused := func(reason string) counter { return counter{"model_denials", `{reason="` + reason + `"}`} }
	return board{uid: "postern-models", title: "Postern: models", panels: []panel{
		total("Tokens", "Tokens of every kind in this time range.", tokens),
		total("Output tokens", "Tokens that models wrote.", counter{"model_tokens", `{kind="output"}`}),
		warning("Refused models", "Requests for a model that the policy does not list.", refused("model")),
		warning("Refused tools", "Requests for a tool that the provider would run.", refused("hosted_tool")),
		warning("Refused keys", "Requests with a key other than the task's placeholder.", refused("credential")),
		warning("Over budget", "Requests made after the token budget was spent.", refused("budget")),

		bars("Tokens by kind", "short", tokens, "kind"),
		ranking("Tokens by model", "Tokens", tokens, "host", "model"),
		bars("Refusals by reason", "short", counter{family: "model_denials"}, "reason"),
		ranking("Refused requests", "Requests", counter{family: "model_denials"}, "host", "model", "reason"),
	}}
}

func fleet() board {
	denials := counter{family: "denials"}
	tokens := counter{family: "model_tokens"}
	pods := "postern_runs_active" + filtered("")
	return board{uid: "postern-fleet", title: "Postern: fleet", podsOnly: true, panels: []panel{
		warning("Denials", "Attempts refused in this time range.", denials),
		redAboveZero(figure("Workloads with denials", "Workloads that were refused something in this time range.",
			orZero("count("+denials.shown(wholeRange, "namespace, workload")+" > 0)"))),
		total("Tokens", "Tokens of every kind in this time range.", tokens),
		figure("Confined pods", "Pods under way.", orZero("sum("+pods+")")),
		figure("Machines", "Node agents and monitors that answer.", "count("+exporters+")"),
		redAboveZero(figure("Machines that do not answer", "What happens there shows in no panel until they answer again.",
			`sum(1 - up{job="postern",instance=~"$instance"})`)),

		bars("Denials by namespace", "short", denials, "namespace"),
		ranking("Top refused workloads", "Denials", denials, "namespace", "workload"),
		ranking("Refused hosts by workload", "Denials", denials, "namespace", "workload", "host", "reason"),
		ranking("Workloads that tried localhost or a private address", "Attempts",
			counter{"address_denials", `{kind=~"localhost|private"}`}, "namespace", "workload", "kind"),
		bars("Tokens by namespace", "short", tokens, "namespace"),
		ranking("Tokens by workload", "Tokens", tokens, "namespace", "workload", "model"),
		line("Pods by namespace", "short", "sum by (namespace) ("+pods+")", "{{namespace}}"),
		ranking("Bytes sent by workload", "Bytes", counter{"bytes", `{direction="sent"}`}, "namespace", "workload"),
		ranking("Gateway starts by workload", "Starts", counter{family: "runs"}, "namespace", "workload"),
		ranking("Denials by node", "Denials", denials, "instance"),
	}}
}
