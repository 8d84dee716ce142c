# Generated from dashboards/generate by `make dashboards`.
groups:
  - name: postern
    rules:
      - alert: PosternDenialBurst
        expr: |-
          sum by (instance, namespace, workload) (clamp_min(last_over_time(postern_denials_total[5m]) - (
            last_over_time(postern_denials_total[1h] offset 5m)
            or 0 * (last_over_time(postern_denials_first_timestamp_seconds[5m]) > time() - 300 - 3600)
            or min_over_time(postern_denials_total[5m])
          ), 0)) >= 100
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} attempts were refused within five minutes.'
      - alert: PosternDNSTunnel
        expr: |-
          sum by (instance, namespace, workload) (clamp_min(last_over_time(postern_dns_long_names_total[5m]) - (
            last_over_time(postern_dns_long_names_total[1h] offset 5m)
            or 0 * (last_over_time(postern_dns_long_names_first_timestamp_seconds[5m]) > time() - 300 - 3600)
            or min_over_time(postern_dns_long_names_total[5m])
          ), 0)) >= 10
          or sum by (instance, namespace, workload) (clamp_min(last_over_time(postern_denials_total{proto="dns",host="other"}[5m]) - (
            last_over_time(postern_denials_total{proto="dns",host="other"}[1h] offset 5m)
            or 0 * (last_over_time(postern_denials_first_timestamp_seconds{proto="dns",host="other"}[5m]) > time() - 300 - 3600)
            or min_over_time(postern_denials_total{proto="dns",host="other"}[5m])
          ), 0)) >= 50
        labels:
          severity: critical
        annotations:
          summary: A task looked up many long or different names, as a DNS tunnel does.
      - alert: PosternLocalAddress
        expr: |-
          sum by (instance, namespace, workload, kind) (clamp_min(last_over_time(postern_address_denials_total{kind=~"localhost|private"}[5m]) - (
            last_over_time(postern_address_denials_total{kind=~"localhost|private"}[1h] offset 5m)
            or 0 * (last_over_time(postern_address_denials_first_timestamp_seconds{kind=~"localhost|private"}[5m]) > time() - 300 - 3600)
            or min_over_time(postern_address_denials_total{kind=~"localhost|private"}[5m])
          ), 0)) > 0
        labels:
          severity: critical
        annotations:
          summary: A task tried to reach a {{ $labels.kind }} address.
      - alert: PosternForeignCredential
        expr: |-
          sum by (instance, namespace, workload, host) (clamp_min(last_over_time(postern_denials_total{reason="credential"}[5m]) - (
            last_over_time(postern_denials_total{reason="credential"}[1h] offset 5m)
            or 0 * (last_over_time(postern_denials_first_timestamp_seconds{reason="credential"}[5m]) > time() - 300 - 3600)
            or min_over_time(postern_denials_total{reason="credential"}[5m])
          ), 0)) > 0
        labels:
          severity: critical
        annotations:
          summary: A task sent a key that is not the one it was given.
      - alert: PosternCredentialFile
        expr: |-
          sum by (instance, namespace, workload) (clamp_min(last_over_time(postern_file_attempts_total{target="credential",expected="false"}[5m]) - (
            last_over_time(postern_file_attempts_total{target="credential",expected="false"}[1h] offset 5m)
            or 0 * (last_over_time(postern_file_attempts_first_timestamp_seconds{target="credential",expected="false"}[5m]) > time() - 300 - 3600)
            or min_over_time(postern_file_attempts_total{target="credential",expected="false"}[5m])
          ), 0)) > 0
        labels:
          severity: critical
        annotations:
          summary: A program looked for a credential file that it has no business with.
      - alert: PosternRecordUnreadable
        expr: |-
          sum by (instance, namespace, workload, cause) (clamp_min(last_over_time(postern_unreadable_records_total[5m]) - (
            last_over_time(postern_unreadable_records_total[1h] offset 5m)
            or 0 * (last_over_time(postern_unreadable_records_first_timestamp_seconds[5m]) > time() - 300 - 3600)
            or min_over_time(postern_unreadable_records_total[5m])
          ), 0)) > 0
        labels:
          severity: warning
        annotations:
          summary: A record could not be read in full ({{ $labels.cause }}); the monitor's output names it.
      - alert: PosternMonitorDown
        expr: up{job="postern"} == 0 or absent(up{job="postern"})
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The monitor does not answer, so no other alert can fire.
