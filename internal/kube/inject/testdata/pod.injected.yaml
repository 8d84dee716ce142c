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
    envFrom:
    - configMapRef:
        name: postern-policy-env
    volumeMounts:
    - name: postern-handout
      mountPath: /run/postern
      readOnly: true
  automountServiceAccountToken: false
  initContainers:
  - name: postern
    image: registry.example/postern:1
    args: [kube, gateway]
    restartPolicy: Always
    startupProbe:
      exec:
        command: [postern, kube, health]
      periodSeconds: 1
      timeoutSeconds: 5
      failureThreshold: 120
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
      seccompProfile:
        type: RuntimeDefault
    resources:
      requests:
        cpu: 10m
        memory: 32Mi
      limits:
        memory: 512Mi
    volumeMounts:
    - name: postern-link
      mountPath: /run/postern-link
    - name: postern-state
      mountPath: /var/lib/postern
    - name: postern-handout
      mountPath: /run/postern
    - name: postern-policy
      mountPath: /etc/postern-policy
      readOnly: true
    - name: postern-task-env
      mountPath: /etc/postern-task-env
      readOnly: true
    - name: postern-secrets
      mountPath: /run/postern-secrets
      readOnly: true
    - name: postern-handout
      mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      readOnly: true
  volumes:
  - name: postern-link
    csi:
      driver: link.postern.internal
      volumeAttributes:
        workload: pod/build
  - name: postern-state
    emptyDir: {}
  - name: postern-handout
    emptyDir: {}
  - name: postern-policy
    configMap:
      name: postern-policy
  - name: postern-task-env
    configMap:
      name: postern-policy-env
  - name: postern-secrets
    projected:
      sources:
      - secret:
          name: postern-credentials
