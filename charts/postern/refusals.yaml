# What could undo a pod's confinement. templates/guard.yaml makes a validation of each row.
# `postern kube inject` refuses the same, and one table of hostile pods tests both.
#
# `when` is CEL. A row with `among` is tried on each element `x` of that list, and NAME in its field stands for x.name.

- field: spec.hostNetwork
  when: object.spec.?hostNetwork.orValue(false)
  why: the pod would use the node's network
- field: spec.hostPID
  when: object.spec.?hostPID.orValue(false)
  why: the task could reach the node's processes
- field: spec.hostIPC
  when: object.spec.?hostIPC.orValue(false)
  why: the task could talk to the node's processes
- field: spec.shareProcessNamespace
  when: object.spec.?shareProcessNamespace.orValue(false)
  why: the task could read the gateway's memory and files
- field: metadata.annotations[k8s.v1.cni.cncf.io/networks]
  when: object.metadata.?annotations['k8s.v1.cni.cncf.io/networks'].hasValue()
  why: a second network would lead past the gateway
- field: metadata.annotations[v1.multus-cni.io/default-network]
  when: object.metadata.?annotations['v1.multus-cni.io/default-network'].hasValue()
  why: another network could lead past the gateway

- field: spec.initContainers
  when: variables.gateways.size() == 0 || object.spec.initContainers[0].name != 'postern'
  why: the first must be the gateway, which `postern kube inject` adds
- field: spec.initContainers[NAME].command
  among: variables.gateways
  when: has(x.command)
  why: another program would get the gateway's way out
- field: spec.initContainers[NAME].image
  among: variables.gateways
  when: oldObject != null && !oldObject.spec.initContainers.exists(old, old.name == x.name && old.image == x.image)
  why: a live pod must keep its gateway, so make a new pod
- field: spec.ephemeralContainers[NAME].targetContainerName
  among: object.spec.?ephemeralContainers.orValue([])
  when: x.?targetContainerName.orValue('') == 'postern'
  why: the container could read the gateway's memory and files

- field: spec.volumes[NAME].hostPath
  among: variables.volumes
  when: has(x.hostPath)
  why: a folder of the node can hold a socket that leads out
- field: spec.volumes[NAME].csi.driver
  among: variables.volumes
  when: x.name != 'postern-link' && x.?csi.driver.orValue('') == 'link.postern.internal'
  why: only the gateway's volume postern-link may lead to the node agent
- field: spec.volumes[NAME].secret
  among: variables.taskVolumes
  when: x.?secret.secretName.orValue('') in variables.secrets
  why: the task could read the gateway's Secret
- field: spec.volumes[NAME].projected
  among: variables.taskVolumes
  when: x.?projected.sources.orValue([]).exists(s, s.?secret.name.orValue('') in variables.secrets)
  why: the task could read the gateway's Secret
- field: spec.volumes[NAME].persistentVolumeClaim
  among: variables.taskVolumes
  when: x.?persistentVolumeClaim.claimName.orValue('') in variables.claims
  why: the task could change its record

# A row with `containers` is tried on each container `c` in the pod's three lists: on `all`, or on the `tasks`,
# which leaves out the gateway. Its field is the container's.

- field: securityContext.privileged
  containers: all
  when: c.?securityContext.?privileged.orValue(false)
  why: a privileged container can leave the pod
- field: securityContext.capabilities.add
  containers: all
  when: c.?securityContext.?capabilities.?add.orValue([]).exists(a, !(a.upperAscii().replace('CAP_', '') in variables.harmless))
  why: it adds a capability with which the container could undo the confinement
- field: volumeMounts[NAME]
  containers: tasks
  among: c.?volumeMounts.orValue([])
  when: x.name in variables.private
  why: only the gateway may mount this volume
- field: volumeMounts[NAME]
  containers: tasks
  among: c.?volumeMounts.orValue([])
  when: x.name == 'postern-handout' && !x.?readOnly.orValue(false)
  why: the task must mount this volume read-only
- field: volumeMounts[NAME]
  containers: tasks
  among: c.?volumeMounts.orValue([])
  when: x.name != 'postern-handout' && x.mountPath.matches('^/*run/+postern/*$')
  why: the task gets Postern's certificates at /run/postern
- field: env[NAME]
  containers: tasks
  among: c.?env.orValue([])
  when: x.?valueFrom.?secretKeyRef.?name.orValue('') in variables.secrets
  why: the task could read the gateway's Secret
- field: envFrom
  containers: tasks
  when: c.?envFrom.orValue([]).exists(e, e.?secretRef.?name.orValue('') in variables.secrets)
  why: the task could read the gateway's Secret
