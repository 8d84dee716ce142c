{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: postern-agent
  namespace: {{ .Release.Namespace }}
  labels:
    {{- merge (include "postern.labels" . | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "postern.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # The label `namespace` is the confined pod's, not the agent's.
      honorLabels: true
      # The totals belong to the node, so a new agent must go on with the same series.
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {targetLabel: job, replacement: postern}
        - {action: labeldrop, regex: "namespace|pod|container|endpoint"}
{{- end }}
