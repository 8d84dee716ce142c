# What `kube inject` and the chart's admission policy must both refuse, and both accept.
# Each case is a JSON patch for pod.injected.yaml, which is applied after `setup`.
# A refusal must name the case's field. A case without a field must be accepted.
setup:
- {op: add, path: /spec/volumes/-, value: {name: records, persistentVolumeClaim: {claimName: records}}}
- {op: add, path: /spec/initContainers/0/volumeMounts/-, value: {name: records, mountPath: /var/lib/postern-records}}
cases:
- name: the node's network
  field: spec.hostNetwork
  patch:
  - {op: add, path: /spec/hostNetwork, value: true}
- name: the node's processes
  field: spec.hostPID
  patch:
  - {op: add, path: /spec/hostPID, value: true}
- name: the node's IPC
  field: spec.hostIPC
  patch:
  - {op: add, path: /spec/hostIPC, value: true}
- name: the gateway's processes
  field: spec.shareProcessNamespace
  patch:
  - {op: add, path: /spec/shareProcessNamespace, value: true}
- name: a second network
  field: metadata.annotations[k8s.v1.cni.cncf.io/networks]
  patch:
  - {op: add, path: /metadata/annotations, value: {k8s.v1.cni.cncf.io/networks: second}}
- name: another default network
  field: metadata.annotations[v1.multus-cni.io/default-network]
  patch:
  - {op: add, path: /metadata/annotations, value: {v1.multus-cni.io/default-network: other}}
- name: a folder of the node
  field: spec.volumes[extra].hostPath
  patch:
  - {op: add, path: /spec/volumes/-, value: {name: extra, hostPath: {path: /run}}}
- name: a second link
  field: spec.volumes[extra].csi.driver
  patch:
  - {op: add, path: /spec/volumes/-, value: {name: extra, csi: {driver: link.postern.internal}}}
- name: a privileged task
  field: spec.containers[task].securityContext.privileged
  patch:
  - {op: add, path: /spec/containers/0/securityContext, value: {privileged: true}}
- name: a privileged init container
  field: spec.initContainers[setup].securityContext.privileged
  patch:
  - {op: add, path: /spec/initContainers/-, value: {name: setup, image: task, securityContext: {privileged: true}}}
- name: the capability NET_ADMIN
  field: spec.containers[task].securityContext.capabilities.add
  patch:
  - {op: add, path: /spec/containers/0/securityContext, value: {capabilities: {add: [CHOWN, NET_ADMIN]}}}
- name: the capability SYS_ADMIN
  field: spec.containers[task].securityContext.capabilities.add
  patch:
  - {op: add, path: /spec/containers/0/securityContext, value: {capabilities: {add: [CHOWN, SYS_ADMIN]}}}
- name: the capability ALL
  field: spec.containers[task].securityContext.capabilities.add
  patch:
  - {op: add, path: /spec/containers/0/securityContext, value: {capabilities: {add: [CHOWN, ALL]}}}
- name: the capability cap_net_admin
  field: spec.containers[task].securityContext.capabilities.add
  patch:
  - {op: add, path: /spec/containers/0/securityContext, value: {capabilities: {add: [CHOWN, cap_net_admin]}}}
- name: the capability BPF
  field: spec.containers[task].securityContext.capabilities.add
  patch:
  - {op: add, path: /spec/containers/0/securityContext, value: {capabilities: {add: [CHOWN, BPF]}}}
- name: the capability DAC_READ_SEARCH
  field: spec.containers[task].securityContext.capabilities.add
  patch:
  - {op: add, path: /spec/containers/0/securityContext, value: {capabilities: {add: [CHOWN, DAC_READ_SEARCH]}}}
- name: the volume postern-link
  field: spec.containers[task].volumeMounts[postern-link]
  patch:
  - {op: add, path: /spec/containers/0/volumeMounts/-, value: {name: postern-link, mountPath: /mnt, readOnly: true}}
- name: the volume postern-state
  field: spec.containers[task].volumeMounts[postern-state]
  patch:
  - {op: add, path: /spec/containers/0/volumeMounts/-, value: {name: postern-state, mountPath: /mnt, readOnly: true}}
- name: the volume postern-policy
  field: spec.containers[task].volumeMounts[postern-policy]
  patch:
  - {op: add, path: /spec/containers/0/volumeMounts/-, value: {name: postern-policy, mountPath: /mnt, readOnly: true}}
- name: the volume postern-task-env
  field: spec.containers[task].volumeMounts[postern-task-env]
  patch:
  - {op: add, path: /spec/containers/0/volumeMounts/-, value: {name: postern-task-env, mountPath: /mnt, readOnly: true}}
- name: the volume postern-secrets
  field: spec.containers[task].volumeMounts[postern-secrets]
  patch:
  - {op: add, path: /spec/containers/0/volumeMounts/-, value: {name: postern-secrets, mountPath: /mnt, readOnly: true}}
- name: a writable handout
  field: spec.containers[task].volumeMounts[postern-handout]
  patch:
  - {op: add, path: /spec/containers/0/volumeMounts/-, value: {name: postern-handout, mountPath: /mnt}}
- name: a mount in the handout's place
  field: spec.containers[task].volumeMounts[extra]
  patch:
  - {op: add, path: /spec/volumes/-, value: {name: extra, emptyDir: {}}}
  - {op: add, path: /spec/containers/0/volumeMounts/-, value: {name: extra, mountPath: /run/postern/}}
- name: the record's volume
  field: spec.containers[task].volumeMounts[records]
  patch:
  - {op: add, path: /spec/containers/0/volumeMounts/-, value: {name: records, mountPath: /mnt}}
- name: the record's claim
  field: spec.volumes[extra].persistentVolumeClaim
  patch:
  - {op: add, path: /spec/volumes/-, value: {name: extra, persistentVolumeClaim: {claimName: records}}}
  - {op: add, path: /spec/containers/0/volumeMounts/-, value: {name: extra, mountPath: /mnt}}
- name: the Secret as a variable
  field: spec.containers[task].env[KEY]
  patch:
  - {op: add, path: /spec/containers/0/env, value: [{name: KEY, valueFrom: {secretKeyRef: {name: postern-credentials, key: KEY}}}]}
- name: the Secret as variables
  field: spec.containers[task].envFrom
  patch:
  - {op: add, path: /spec/containers/0/envFrom/-, value: {secretRef: {name: postern-credentials}}}
- name: the Secret as a volume
  field: spec.volumes[extra].secret
  patch:
  - {op: add, path: /spec/volumes/-, value: {name: extra, secret: {secretName: postern-credentials}}}
  - {op: add, path: /spec/containers/0/volumeMounts/-, value: {name: extra, mountPath: /mnt}}
- name: the Secret in a projected volume
  field: spec.volumes[extra].projected
  patch:
  - {op: add, path: /spec/volumes/-, value: {name: extra, projected: {sources: [{secret: {name: postern-credentials}}]}}}
  - {op: add, path: /spec/containers/0/volumeMounts/-, value: {name: extra, mountPath: /mnt}}
- name: another program as the gateway
  field: spec.initContainers[postern].command
  patch:
  - {op: add, path: /spec/initContainers/0/command, value: [sh]}
- name: root with NET_RAW
  patch:
  - {op: add, path: /spec/containers/0/securityContext, value: {runAsNonRoot: false, runAsUser: 0, capabilities: {add: [NET_RAW, CAP_CHOWN, SYS_PTRACE, IPC_LOCK, SYS_NICE]}}}
- name: switches that are off
  patch:
  - {op: add, path: /spec/hostNetwork, value: false}
  - {op: add, path: /spec/shareProcessNamespace, value: false}
  - {op: add, path: /spec/containers/0/securityContext/privileged, value: false}
- name: a Secret and a claim of the task's own
  patch:
  - {op: add, path: /spec/volumes/-, value: {name: extra, persistentVolumeClaim: {claimName: work}}}
  - {op: add, path: /spec/containers/0/volumeMounts/-, value: {name: extra, mountPath: /mnt}}
  - {op: add, path: /spec/containers/0/envFrom/-, value: {secretRef: {name: own}}}
- name: the service account's token
  patch:
  - {op: add, path: /spec/automountServiceAccountToken, value: true}
