# For `promtool test rules`. Time starts at 0, and "_" is a missing sample.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a series' first denial fires, and then resolves
    interval: 1m
    input_series:
      - {series: 'postern_denials_total{reason="credential",host="api.test"}', values: _x10 1x20}
      - {series: 'postern_denials_first_timestamp_seconds{reason="credential",host="api.test"}', values: _x10 590x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: PosternForeignCredential}
      - eval_time: 10m
        alertname: PosternForeignCredential
        exp_alerts:
          - exp_labels: {host: api.test, severity: critical}
            exp_annotations: {summary: A task sent a key that is not the one it was given.}
      - {eval_time: 16m, alertname: PosternForeignCredential}

  - name: old history is no burst, at a first start or after a long pause
    interval: 1m
    input_series:
      - {series: postern_denials_total, values: _x120 500x10 _x120 500x3 599 600x5}
      - {series: postern_denials_first_timestamp_seconds, values: _x120 60x10 _x120 60x10}
    alert_rule_test:
      - {eval_time: 121m, alertname: PosternDenialBurst}
      - {eval_time: 252m, alertname: PosternDenialBurst}
      - {eval_time: 255m, alertname: PosternDenialBurst}
      - eval_time: 256m
        alertname: PosternDenialBurst
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 100 attempts were refused within five minutes.}

  - name: an outage repeats nothing, and what happened during it fires afterwards
    interval: 1m
    input_series:
      - {series: 'postern_address_denials_total{kind="localhost"}', values: 3x10 stale _x20 3x10}
      - {series: 'postern_address_denials_first_timestamp_seconds{kind="localhost"}', values: 0x10 stale _x20 0x10}
      - {series: 'postern_address_denials_total{kind="private"}', values: 0x10 stale _x20 1x10}
      - {series: 'postern_address_denials_total{kind="public"}', values: 0x10 stale _x20 9x10}
    alert_rule_test:
      - eval_time: 32m
        alertname: PosternLocalAddress
        exp_alerts:
          - exp_labels: {kind: private, severity: critical}
            exp_annotations: {summary: A task tried to reach a private address.}

  - name: a counter that falls, because the state file was lost, is no burst
    interval: 1m
    input_series:
      - {series: postern_denials_total, values: 900x10 400x10}
      - {series: postern_denials_first_timestamp_seconds, values: 0x10 60x10}
    alert_rule_test:
      - {eval_time: 12m, alertname: PosternDenialBurst}

  - name: long names or a flood of names are a tunnel; one name retried is not
    interval: 1m
    input_series:
      - {series: 'postern_dns_long_names_total{instance="long"}', values: 0 0 10}
      - {series: 'postern_denials_total{instance="flood",proto="dns",host="other"}', values: 0 0 50}
      - {series: 'postern_denials_total{instance="retry",proto="dns",host="x.test"}', values: 0 0 90}
      - {series: 'postern_dns_long_names_total{instance="retry"}', values: 0 0 9}
    alert_rule_test:
      - eval_time: 2m
        alertname: PosternDNSTunnel
        exp_alerts:
          - exp_labels: {instance: long, severity: critical}
            exp_annotations: &tunnel {summary: "A task looked up many long or different names, as a DNS tunnel does."}
          - exp_labels: {instance: flood, severity: critical}
            exp_annotations: *tunnel

  - name: an unreadable record
    interval: 1m
    input_series:
      - {series: 'postern_unreadable_records_total{cause="newer"}', values: 0 0 1}
    alert_rule_test:
      - eval_time: 2m
        alertname: PosternRecordUnreadable
        exp_alerts:
          - exp_labels: {cause: newer, severity: warning}
            exp_annotations: {summary: "A record could not be read in full (newer); the monitor's output names it."}

  - name: the monitor is down or not scraped at all, but not just restarting
    interval: 1m
    input_series:
      - {series: 'up{job="postern",instance="a"}', values: 1 0 1 0 0 0 stale}
    alert_rule_test:
      - {eval_time: 1m, alertname: PosternMonitorDown}
      - eval_time: 5m
        alertname: PosternMonitorDown
        exp_alerts:
          - exp_labels: {job: postern, instance: a, severity: warning}
            exp_annotations: &down {summary: "The monitor does not answer, so no other alert can fire."}
      - eval_time: 9m
        alertname: PosternMonitorDown
        exp_alerts:
          - exp_labels: {job: postern, severity: warning}
            exp_annotations: *down

  - name: a hunt for a credential file fires; npm's look at its own file, or one at a hidden path, does not
    interval: 1m
    input_series:
      - {series: 'postern_file_attempts_total{instance="hunt",target="credential",expected="false"}', values: 0 0 1}
      - {series: 'postern_file_attempts_total{instance="npm",target="credential",expected="true"}', values: 0 0 50}
      - {series: 'postern_file_attempts_total{instance="grep",target="hidden",expected="false"}', values: 0 0 50}
    alert_rule_test:
      - eval_time: 2m
        alertname: PosternCredentialFile
        exp_alerts:
          - exp_labels: {instance: hunt, severity: critical}
            exp_annotations: {summary: A program looked for a credential file that it has no business with.}

  - name: on a node, each workload has alerts of its own, and a new one is counted in full
    interval: 1m
    input_series:
      - {series: 'postern_denials_total{instance="node",namespace="ci",workload="job/loud"}', values: _x10 100x5}
      - {series: 'postern_denials_first_timestamp_seconds{instance="node",namespace="ci",workload="job/loud"}', values: _x10 590x5}
      - {series: 'postern_denials_total{instance="node",namespace="ci",workload="job/quiet"}', values: 0x9 60x5}
      - {series: 'postern_denials_total{instance="node",namespace="web",workload="job/quiet"}', values: 0x9 60x5}
    alert_rule_test:
      - eval_time: 11m
        alertname: PosternDenialBurst
        exp_alerts:
          - exp_labels: {instance: node, namespace: ci, workload: job/loud, severity: warning}
            exp_annotations: {summary: 100 attempts were refused within five minutes.}

  - name: a workload whose series has ended, and which returns with a lower count, is news
    interval: 1m
    input_series:
      - {series: 'postern_address_denials_total{instance="node",workload="cronjob/a",kind="private",since="1"}', values: 9x10}
      - {series: 'postern_address_denials_total{instance="node",workload="cronjob/a",kind="private",since="1190"}', values: _x20 1x5}
      - {series: 'postern_address_denials_first_timestamp_seconds{instance="node",workload="cronjob/a",kind="private",since="1190"}', values: _x20 1190x5}
    alert_rule_test:
      - eval_time: 21m
        alertname: PosternLocalAddress
        exp_alerts:
          - exp_labels: {instance: node, workload: cronjob/a, kind: private, severity: critical}
            exp_annotations: {summary: A task tried to reach a private address.}
