{{/* The names are fixed, because a node has one CNI plugin and one CSI driver. So a second release is refused. */}}
{{- define "postern.selector" -}}
app.kubernetes.io/name: postern
{{- end }}

{{- define "postern.labels" -}}
{{ include "postern.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* CEL: whether the pod in the request is confined. */}}
{{- define "postern.confined" -}}
object.spec.?volumes.orValue([]).exists(v, v.?csi.driver.orValue('') == 'link.postern.internal')
{{- end }}
