//go:build systemdguest

package cgroup

import (
	"regexp"
	"testing"
)

const (
	hog = "tail /dev/zero"
	// asOther starts a command as a user who is not logged in.
	asOther = "cd /home/other/work; HOME=/home/other setpriv --reuid other --regid other --clear-groups "
)

// cases are shell scripts, each with the patterns that its output must match.
var cases = map[string]struct {
	script string
	want   []string
}{
	"login-memory": {
		`cat /proc/self/cgroup
		postern run --memory 64M --processes 50 --cpus 0.9 -- ` + hog + `; echo status $?
		postern status; postern verify
		until [ -z "$(systemctl --user list-units -q 'postern-*')" ]; do sleep 1; done; echo no scope is left`,
		[]string{
			`session-\w+\.scope`, `warning: the task reached its --memory cap of 64MiB, and the kernel killed 1 process`, `status 137`,
			`memory cap +enforced +64MiB, and no swap`, `processes cap +enforced +50 `, `cpus cap +enforced +0\.9 `,
			`capped +the task reached its --memory`, `intact`, `no scope is left`,
		},
	},
	"login-processes": {
		`postern run --processes 5 -- sh -c 'for i in 1 2 3 4 5 6 7; do sleep 100 & echo started $i; done'`,
		[]string{`started 4\n[^\n]*Cannot fork`, `--processes cap of 5, and the kernel refused 1 fork`, `record digest`},
	},
	"login-cpus": {
		`postern run --cpus 0.1 -- sh -c 'own=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)
			until grep "nr_throttled [1-9]" $own/cpu.stat; do :; done; cat $own/cpu.max'`,
		[]string{`nr_throttled [1-9]`, `10000 100000`},
	},
	"login-exec": {
		`postern run --memory 64M -- sh -c 'touch up; exec sleep 1000' &
		until [ -e up ]; do sleep 0.2; done
		echo supervisor $(cat /proc/$!/cgroup)
		postern exec sh -c 'echo init $(cat /proc/1/cgroup); echo exec $(cat /proc/self/cgroup)'
		postern exec ` + hog + `; echo status $?
		postern stop; wait`,
		[]string{
			`supervisor \S+\.scope/postern\n`, `init \S+\.scope/postern\n`, `exec \S+/task\n`,
			`postern: the task reached its --memory cap`, `status 137`, `has ended \(exit 143\)`,
		},
	},
	"login-fork-bomb": {
		`postern run --processes 30 -- sh -c 'b() { while :; do b & done; }; b & touch bombing; exec sleep 1000' 2>log &
		until grep -q -e --processes log; do sleep 0.5; done
		postern stop; wait $!; echo status $?; grep postern: log; postern verify`,
		[]string{`status 143`, `--processes cap of 30`, `intact`},
	},
	"login-exec-without-room": {
		`for cap in 1 2; do
			postern run --quiet --processes $cap sleep 1000 2>/dev/null &
			until postern status 2>&1 | grep -q "processes cap .* $cap processes"; do sleep 0.5; done
			postern exec true; echo "$cap: status $?"
			postern stop >/dev/null; wait
		done`,
		[]string{`(?s)--processes cap of 1,.*\n1: status 125`, `(?s)--processes cap of 2,.*\n2: status 137`},
	},
	"login-killed": {
		`postern run --memory 64M -- sh -c 'touch doomed; exec sleep 1000' &
		until [ -e doomed ]; do sleep 0.2; done
		list() { busybox find /sys/fs/cgroup -name 'postern*' | grep .; }
		list; kill -9 $!
		while list >/dev/null; do sleep 1; done; echo no cgroup is left`,
		[]string{`postern-task-`, `no cgroup is left`},
	},
	"login-tool": {
		`echo 'tools: [{name: reader, commands: [tail]}]' >../tools.yaml
		postern run --policy ../tools.yaml --memory 64M -- sh -c 'tail /proc/self/cgroup; ` + hog + `'; echo status $?`,
		[]string{`postern-task-\w+/task\n`, `--memory cap of 64MiB`, `status 137`},
	},
	"login-tool-runaway": {
		`echo 'tools: [{name: script, commands: [busybox]}]' >../runaway.yaml
		postern run --policy ../runaway.yaml --memory 128M --processes 80 -- sh -c '
			busybox sh -c "` + hog + `; echo child \$?"
			busybox sh -c "while sleep 100 & do :; done"
			busybox echo the next call works'
		echo status $?; postern status`,
		[]string{
			`child 137`, `--memory cap of 128MiB, and the kernel killed 1 process`, `can't fork`, `--processes cap of 80`,
			`the next call works`, `status 0`, `capped +the task reached its --memory`,
		},
	},
	"login-no-way-out": {
		`postern run --memory 64M -- sh -c 'echo cgroups: $(ls /sys/fs/cgroup/cgroup.procs /sys/fs/cgroup/*/*/*/cgroup.procs 2>/dev/null)
			mkdir /tmp/own; unshare -rCm sh -c "mount -t cgroup2 none /tmp/own && echo mounted; echo max >/tmp/own/memory.max"
			` + hog + `'; echo status $?
		postern run --memory 64M --read /sys true`,
		[]string{`cgroups:\n`, `mounted`, `--memory cap of 64MiB`, `status 137`, `/sys`},
	},
	"login-limit-that-is-left": {
		`systemd-run -q --user --scope -p MemoryMax=500M postern run --processes 50 true
		systemd-run -q --user --scope -p Delegate=yes -u mine postern run --processes 50 cat /proc/self/cgroup`,
		[]string{`scope/memory.max does not apply to it`, `/mine\.scope/postern-task-\w+/task`},
	},
	"root": {
		`mkdir /root/work; cd /root/work; HOME=/root postern run --memory 64M -- sh -c 'cat /proc/self/cgroup; ` + hog + `'`,
		[]string{`system\.slice/postern-\w+\.scope/`, `--memory cap of 64MiB`},
	},
	"no-login": {
		asOther + `postern run --memory 64M echo ran; echo status $?`,
		[]string{`^postern: cannot cap`, `loginctl enable-linger`, `status 125`},
	},
	"writable-cgroup": {
		`tree=/sys/fs/cgroup/granted; mkdir -p $tree/shell; chown -R other $tree; echo $$ >$tree/shell/cgroup.procs
		mkdir $tree/postern-task-abandoned
		` + asOther + `postern run --memory 64M -- sh -c 'cat /proc/self/cgroup; ` + hog + `'
		echo left: $(cd $tree; ls -d */)
		mkdir -p $tree/bare/shell; chown -R other $tree; echo $$ >$tree/bare/shell/cgroup.procs
		` + asOther + `postern run --cpus 1 true; echo status $?`,
		[]string{`/granted/postern-task-\w+/task`, `--memory cap of 64MiB`, `left: shell/\n`, `lacks the controller for cpu`, `status 125`},
	},
}

func TestCapsUnderSystemd(t *testing.T) {
	scripts := make(map[string]string)
	for name, c := range cases {
		scripts[name] = c.script
	}
	outputs := boot(t, scripts)
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Log(outputs[name])
			for _, pattern := range c.want {
				if !regexp.MustCompile(pattern).MatchString(outputs[name]) {
					t.Errorf("the output does not match %q", pattern)
				}
			}
		})
	}
}
