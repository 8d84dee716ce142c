# The chart, the node agent and confined pods, on a real cluster in closed namespaces.

# For example: make test-kubernetes PART=installed/table
PART ?=

.PHONY: test-kubernetes bench-kubernetes kubernetes-needs

kubernetes-needs:
	@scripts/install-needs $$(sed 's/#.*//' scripts/needs/kubernetes.txt)
	@scripts/needs/kubernetes.sh

test-kubernetes: kubernetes-needs
	$(GO_TEST) -timeout 12m $(AS_ROOT) ./e2e/kubernetes -run 'Cluster/$(PART)'

bench-kubernetes: kubernetes-needs
	@$(GO) test $(AS_ROOT) ./bench -run '^$$' -bench Kubernetes -benchtime 1x -timeout 30m -args -rounds=$(ROUNDS)
