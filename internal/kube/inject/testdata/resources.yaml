# The resources that `kube inject` and the namespace label must both choose for a pod's gateway, and the pod's class with it.
- gateway: plain
  class: Burstable
  spec:
    containers:
    - {name: a, image: task, resources: {limits: {cpu: 1, memory: 1Gi}}}
    initContainers:
    - {name: b, image: task}
- gateway: limited
  class: Burstable
  spec:
    containers:
    - {name: a, image: task, resources: {limits: {cpu: 1}}}
- gateway: limited
  class: Burstable
  spec:
    containers:
    - {name: a, image: task, resources: {limits: {cpu: 1, memory: 1Gi}, requests: {memory: 1G}}}
- gateway: guaranteed
  class: Guaranteed
  spec:
    containers:
    - {name: a, image: task, resources: {limits: {cpu: 0.5, memory: 1.5Gi}, requests: {cpu: 500m, memory: 1536Mi}}}
    - {name: b, image: task, resources: {limits: {cpu: "2", memory: 1Mi}, requests: {cpu: 2000m, memory: 1048576}}}
    initContainers:
    - {name: c, image: task, resources: {limits: {cpu: 100m, memory: 64M}}}
- gateway: none
  class: Guaranteed
  spec:
    resources: {limits: {cpu: 200m, memory: 128Mi}, requests: {cpu: 200m, memory: 128Mi}}
    containers:
    - {name: a, image: task}
