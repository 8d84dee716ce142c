# In a labelled namespace, this refuses a pod that is not confined. So the label also holds
# on a cluster that cannot inject, where each workload goes through `postern kube inject`.
# Both objects outlast an uninstall, so that a labelled namespace never starts an open pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: postern-require
  annotations:
    helm.sh/resource-policy: keep
  labels:
    {{- include "postern.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- include "postern.newLabelledPods" . | nindent 4 }}
  validations:
    - expression: {{ include "postern.confined" . | quote }}
      message: >-
        spec.volumes: the namespace has the label postern.internal/inject, but this pod is not confined,
        so pass its manifest through `postern kube inject`, or remove the label
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: postern-require
  annotations:
    helm.sh/resource-policy: keep
  labels:
    {{- include "postern.labels" . | nindent 4 }}
spec:
  policyName: postern-require
  validationActions: [Deny]
