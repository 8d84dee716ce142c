apiVersion: v1
kind: Pod
metadata:
  name: build
spec:
  restartPolicy: Never
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
  - name: task
    image: task
    securityContext:
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
