package main

func overview() board {
	denials := counter{family: "denials"}
	return board{uid: "postern-overview", title: "Postern: overview", panels: []panel{
		warning("Denials", "Attempts refused in this time range.", denials),
		warning("Localhost and private attempts", "Refused attempts at localhost or a private or link-local address.",
			counter{"address_denials", `{kind=~"localhost|private"}`}),
		warning("Direct-address attempts", "Refused attempts at a public address without a name.", counter{"address_denials", `{kind="public"}`}),
		figure("Denials, all time", "Every denial counted, also those from before Prometheus started.",
			`sum(postern_connections_total{verdict="deny"}) + sum(postern_dns_queries_total{verdict="deny"})`),
		total("Runs", "Runs started in this time range.", counter{family: "runs"}),
		figure("Active runs", "Runs under way.", "sum(postern_runs_active)"),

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
		line("Active runs over time", "short", "sum(postern_runs_active)"),
		line("Upstream connect time, 95th percentile", "s",
			"histogram_quantile(0.95, sum by (le) (rate(postern_upstream_connect_seconds_bucket[$__rate_interval])))"),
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
