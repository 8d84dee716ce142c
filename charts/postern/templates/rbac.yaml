# The agent changes nothing through the API, and reads no pod, ConfigMap or Secret.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: postern-agent
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "postern.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: postern-agent
  labels:
    {{- include "postern.labels" . | nindent 4 }}
rules:
  # The driver's deletion tells an uninstall from a restart.
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers]
    resourceNames: [link.postern.internal]
    verbs: [get, watch]
  # The rest gives the addresses of the node, the Services and the API server.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: postern-agent
  labels:
    {{- include "postern.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: postern-agent}
subjects:
  - {kind: ServiceAccount, name: postern-agent, namespace: {{ .Release.Namespace }}}
