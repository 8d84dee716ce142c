{{- define "postern.hook" -}}
name: postern-check-unused
labels:
  app.kubernetes.io/name: postern-check-unused
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}

# Helm makes these only for `helm uninstall`, which fails while a confined pod needs its node's agent.
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "postern.hook" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "postern.hook" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "postern.hook" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: postern-check-unused}
subjects:
  - {kind: ServiceAccount, name: postern-check-unused, namespace: {{ .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace }}
  {{- include "postern.hook" . | nindent 2 }}
    helm.sh/hook-output-log-policy: hook-failed
    helm.sh/hook-weight: "1"
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      serviceAccountName: postern-check-unused
      restartPolicy: Never
      # An uninstall must work also when the pod network does not.
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      # The agent's tolerations would let the Job pick a node that is down.
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
      containers:
        - name: check
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args: [kube, unused]
          resources: {{ toJson .Values.agent.resources }}
          securityContext:
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL]}
