# A pod opts in with a volume of this driver. The kubelet starts no such pod until the agent has registered it.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: link.postern.internal
  labels:
    {{- include "postern.labels" . | nindent 4 }}
spec:
  attachRequired: false
  podInfoOnMount: true
  fsGroupPolicy: None
  volumeLifecycleModes: [Ephemeral]
