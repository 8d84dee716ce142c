// Package cgroup tests the caps on cgroup v2, in a guest that has a real systemd and a
// user who is logged in. The guest is emulated and has no network. Run `make test-cgroup`.
package cgroup
