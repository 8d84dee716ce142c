# In a labelled namespace, this refuses a pod that is not confined. So the label also holds
# on a cluster that cannot inject, where each workload goes through `postern kube inject`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: postern-require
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
        so pass its manifest through `postern kube inject`
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: postern-require
  labels:
    {{- include "postern.labels" . | nindent 4 }}
spec:
  policyName: postern-require
  validationActions: [Deny]
