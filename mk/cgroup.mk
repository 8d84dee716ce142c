# The caps on cgroup v2, under a real systemd in an emulated guest. That is slow, so `make test` leaves it out.

.PHONY: test-cgroup

test-cgroup: needs
	e2e/cgroup/unpack-system
	$(GO_TEST) -timeout 30m -tags systemdguest $(AS_ROOT) ./e2e/cgroup
