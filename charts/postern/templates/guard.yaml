{{- /* CEL: a list that holds the field of a row of refusals.yaml, once for each offence. */}}
{{- define "postern.offences" }}
  {{- if .among -}}
    {{ .among }}.map(x, {{ .when }}, '{{ .field | replace "NAME" "' + x.name + '" }}')
  {{- else -}}
    ({{ .when }} ? ['{{ .field }}'] : [])
  {{- end }}
{{- end }}

{{- /* CEL: the field that holds the container c. */}}
{{- define "postern.listOf" -}}
  (c in object.spec.containers ? 'spec.containers' : c in object.spec.?initContainers.orValue([]) ? 'spec.initContainers' : 'spec.ephemeralContainers')
{{- end -}}

# This refuses a confined pod that could undo its confinement, in any namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: postern-guard
  labels:
    {{- include "postern.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/ephemeralcontainers]
  matchConditions:
    - name: confined
      expression: {{ include "postern.confined" . | quote }}
    # A controller must be able to take its finalizer off a pod that an earlier chart let in.
    - name: changed
      expression: oldObject == null || object.spec != oldObject.spec || object.metadata.?annotations != oldObject.metadata.?annotations
  variables:
    - name: volumes
      expression: object.spec.volumes
    - name: gateways
      expression: object.spec.?initContainers.orValue([]).filter(c, c.name == 'postern')
    - name: all
      expression: object.spec.?initContainers.orValue([]) + object.spec.containers + object.spec.?ephemeralContainers.orValue([])
    - name: tasks
      expression: variables.all.filter(c, c.name != 'postern')
    # The volume of the record, if the pod names one.
    - name: records
      expression: >-
        variables.volumes.filter(v, variables.gateways.exists(g,
          g.?volumeMounts.orValue([]).exists(m, m.name == v.name && m.mountPath == '/var/lib/postern-records')))
    - name: claims
      expression: variables.records.map(v, has(v.persistentVolumeClaim), v.persistentVolumeClaim.claimName)
    # The names of the volumes that only the gateway may mount.
    - name: private
      expression: >-
        ['postern-link', 'postern-state', 'postern-policy', 'postern-task-env', 'postern-secrets'] + variables.records.map(v, string(v.name))
    - name: secrets
      expression: >-
        variables.volumes.filter(v, v.name == 'postern-secrets')[?0].?projected.?sources.orValue([]).map(s, has(s.secret), s.secret.name)
    - name: taskVolumes
      expression: variables.volumes.filter(v, !(v.name in variables.private))
    # A runtime's default capabilities, and three that reach no further than the container.
    - name: harmless
      expression: >-
        ['AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE', 'NET_RAW',
         'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT', 'IPC_LOCK', 'SYS_NICE', 'SYS_PTRACE']
  validations:
    {{- range .Files.Get "refusals.yaml" | fromYamlArray }}
    {{- $offences := include "postern.offences" . }}
    {{- $first := printf "%s[0]" $offences }}
    {{- if .containers }}
    {{- /* Find the containers that offend, and put the first one's path before its field. */}}
    {{- $guilty := printf "variables.%s.filter(c, %s.size() > 0)" .containers $offences }}
    {{- $first = printf "%s.map(c, %s + '[' + c.name + '].' + %s)[0]" $guilty (include "postern.listOf" .) $first }}
    {{- $offences = $guilty }}
    {{- end }}
    - expression: {{ printf "%s.size() == 0" $offences | quote }}
      messageExpression: {{ printf "%s + %q" $first (print ": " .why) | quote }}
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: postern-guard
  labels:
    {{- include "postern.labels" . | nindent 4 }}
spec:
  policyName: postern-guard
  validationActions: [Deny]
