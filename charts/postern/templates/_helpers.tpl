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

{{/* This matches the new pods of a labelled namespace. Any value but "disabled" counts, so a misspelt one leaves nothing open. */}}
{{- define "postern.newLabelledPods" -}}
namespaceSelector:
  matchExpressions:
    - {key: postern.internal/inject, operator: Exists}
    - {key: postern.internal/inject, operator: NotIn, values: [disabled]}
resourceRules:
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [CREATE]
    resources: [pods]
{{- end }}

{{/* The newest API version in which the cluster serves MutatingAdmissionPolicy, or nothing. */}}
{{- define "postern.mutatingAPI" -}}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" -}}
admissionregistration.k8s.io/v1
{{- else if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" -}}
admissionregistration.k8s.io/v1beta1
{{- end }}
{{- end }}

{{/* CEL for a value of YAML. The elements of a literal must have one type, so each is a dyn. */}}
{{- define "postern.literal" -}}
{{- if kindIs "map" . -}}
{ {{- range $key, $value := . }}{{ toJson $key }}: dyn({{ include "postern.literal" $value }}), {{ end -}} }
{{- else if kindIs "slice" . -}}
[ {{- range . }}dyn({{ include "postern.literal" . }}), {{ end -}} ]
{{- else -}}
{{ toJson . }}
{{- end }}
{{- end }}
