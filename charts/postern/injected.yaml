# What the namespace label adds to a pod. templates/inject.yaml adds what depends on the values or on the pod.
# `postern kube inject` adds the same, and a test compares the two.
gateway:
  name: postern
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
    capabilities: {drop: [ALL]}
    seccompProfile: {type: RuntimeDefault}
  volumeMounts:
    - {name: postern-link, mountPath: /run/postern-link}
    - {name: postern-state, mountPath: /var/lib/postern}
    - {name: postern-handout, mountPath: /run/postern}
    - {name: postern-policy, mountPath: /etc/postern-policy, readOnly: true}
    - {name: postern-task-env, mountPath: /etc/postern-task-env, readOnly: true}
    - {name: postern-secrets, mountPath: /run/postern-secrets, readOnly: true}
    # The API server puts no token where something is mounted already.
    - {name: postern-handout, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
volumes:
  - {name: postern-state, emptyDir: {}}
  - {name: postern-handout, emptyDir: {}}
  - {name: postern-policy, configMap: {name: postern-policy}}
  - {name: postern-task-env, configMap: {name: postern-policy-env}}
  - {name: postern-secrets, projected: {sources: [{secret: {name: postern-credentials, optional: true}}]}}
task:
  envFrom:
    - configMapRef: {name: postern-policy-env}
  volumeMounts:
    - {name: postern-handout, mountPath: /run/postern, readOnly: true}
