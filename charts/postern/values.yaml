# docs/kubernetes-nodes.md explains each value.

# The image of the agent, and of the gateways that the namespace label adds. You must set it. Build it from the Dockerfile.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# The cluster's address ranges, in CIDR form.
podRanges: []
nodeRanges: []
serviceRanges: []

# Folders of the node.
paths:
  cniConfig: /etc/cni/net.d
  cniPrograms: /opt/cni/bin
  kubelet: /var/lib/kubelet
  state: /var/lib/postern-node

agent:
  port: 9733
  priorityClassName: system-node-critical
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists
  podAnnotations: {}
  maxUnavailable: 10%
  # Set no memory limit: the kernel may charge the buffers of every confined pod's outside sockets to the agent.
  resources:
    requests:
      cpu: 20m
      memory: 64Mi

# The gateways that the namespace label adds.
gateway:
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
    limits:
      memory: 512Mi
  # The limit on processors, if resources has none and each container of the pod has one.
  cpuLimit: 250m

podMonitor:
  enabled: false
  labels: {}
