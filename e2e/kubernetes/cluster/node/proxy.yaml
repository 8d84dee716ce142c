apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: {{.KUBECONFIG}}}
mode: nftables
clusterCIDR: {{.PODS}}
oomScoreAdj: 0
# Zero leaves these alone. The maximum is the whole machine's.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
