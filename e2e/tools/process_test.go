package tools

import (
	"testing"
)

func TestAToolBehavesAsAChildProcess(t *testing.T) {
	n := newNet(t, "")
	n.Write("signals.py", `
import signal, subprocess
for name in "TERM", "SEGV", "QUIT", "KILL":
    print(name, subprocess.run(["inner", f"ulimit -c 0; kill -{name} $$"]).returncode)
p = subprocess.Popen(["inner", "trap 'exit 9' TERM; echo up; while :; do sleep 0.05; done"], stdout=subprocess.PIPE)
p.stdout.readline(); p.terminate(); print("trapped", p.wait())
p = subprocess.Popen(["inner", "echo up; exec sleep 100"], stdout=subprocess.PIPE)
p.stdout.readline(); p.kill(); print("closed", p.stdout.read())
for sent in signal.SIGABRT, signal.SIGALRM, signal.SIGPIPE, signal.SIGSEGV:
    p = subprocess.Popen(["inner", "ulimit -c 0; exec sleep 100 >&-"], stdout=subprocess.PIPE)
    p.stdout.read(); p.send_signal(sent); print(sent.name, p.wait())
`)
	n.Write("spawn.js", `
const child = require("child_process").spawn("inner", ["echo >&3; read line <&3; echo $line; exit 3"], {stdio: [0, 1, 2, "pipe"]})
child.stdio[3].on("data", () => child.stdio[3].end("a reply\n"))
child.on("close", status => console.log("node saw", status))`)
	n.Write("shebang", "#!/usr/bin/env -S inner 'echo \"$0 got $1\"'\n")
	n.Write("script", `
		echo in | inner 'tr a-z A-Z; echo err >&2' 2>&1 | cat
		inner 'exit 42' || echo status $?
		inner yes | head -1
		echo seven >f; inner 'cat <&7; echo nine >&9' 7<f 9>&1
		inner 'printf "[%s]" "$@"; echo' sh '' 'a b' "$(printf '\377')" | od -An -c
		(umask 077; inner umask)
		flock . inner 'echo locked'
		mkdir -p sub; (cd sub; inner 'basename $PWD')
		(ulimit -Sn 77; ulimit -s 4000; ulimit -t 100; nice -n 5 inner 'ulimit -Sn; ulimit -Hs; ulimit -t; nice')
		nohup inner 'kill -HUP $$; echo no hangup'
		./shebang 'a b'
		node spawn.js
		python3 signals.py`)
	inside := n.Boxed(". ./script", "--quiet").Want(0, "status 42", "SEGV -11", "trapped 9", "77\n4000\n100\n", "./shebang got a b", "node saw 3")
	if outside := n.Shell(". ./script").Want(0); inside.Stdout != outside.Stdout || inside.Stderr != outside.Stderr {
		t.Errorf("as a tool, %v\noutside, %v", inside, outside)
	}
}

func TestAToolSharesMakesJobserver(t *testing.T) {
	n := newNet(t, "")
	// Each job waits for the other, so the inner make needs a token from the outer one.
	n.Write("Makefile", "all:\n\t+@inner 'make -s a b'\na b:\n\t@touch $@.up; until test -e a.up -a -e b.up; do sleep 0.02; done; where\n")
	n.Boxed("make -j2").Want(0, "inner\ninner\n").Without("jobserver")
	n.Boxed(`mkfifo /tmp/fifo; exec 8<>/tmp/fifo; echo token >&8
		MAKEFLAGS='-j2 --jobserver-auth=fifo:/tmp/fifo' inner 'head -1 /proc/self/fd/${MAKEFLAGS##*,}; ls -d /*/fifo || true' 8<&-`).Want(0, "token\n").Without("/tmp/fifo")
}

func TestAToolSeesNoProcessOfTheRunAndEndsWithIt(t *testing.T) {
	n := newNet(t, "")
	n.Boxed(`sleep 7001 & inner 'cat /proc/[0-9]*/cmdline | tr "\0" " "'; echo
		inner 'outer "touch up; exec sleep 7002"' &
		until test -e up; do sleep 0.02; done`).Want(0, "postern-init").Without("sleep 7001")
	n.Shell(`! grep -ls 'sleep.700[2]' /proc/[0-9]*/cmdline`).Want(0)
}

func TestCallsPastTheBoundWaitTheirTurn(t *testing.T) {
	n := newNet(t, "")
	n.Boxed(`
		mkdir up; exec 9>gate; flock 9
		for i in $(seq 34); do inner "touch up/$i; flock -s gate true" 2>>notes 9>&- & done
		until grep -qs 'others wait' notes && test $(ls up | wc -l) -ge 32; do sleep 0.1; done
		echo running $(ls up | wc -l); flock -u 9; wait; echo ran $(ls up | wc -l)`).Want(0, "running 32\nran 34\n")
}

func TestVariables(t *testing.T) {
	n := newNet(t, "    environment: {pass: [SENTRY_TOKEN]}\nenvironment: {pass: [DB, CI, TZ], set: {APP_MODE: testing-mode}}")
	n.Env = append(n.Env, "DB=opensesame", "CI=true", "TZ=UTC")
	const call = `unset TZ; NODE_ENV=production CGO_ENABLED=0 COPY="Bearer $MODEL_KEY" URL=x/$DB SENTRY_TOKEN=abcdefgh123 TMPDIR=/run/none `
	n.Boxed(call+"inner env").
		Want(0, "NODE_ENV=production", "CGO_ENABLED=0", "CI=true", "APP_MODE=testing-mode", "\nTOKEN=", "does not get COPY, DB, SENTRY_TOKEN, URL").
		Without("MODEL_KEY", "sk-ant", "opensesame", "abcdefgh123", "TZ=", "TMPDIR")
	n.Boxed(call+"outer env").Want(0, "SENTRY_TOKEN=abcdefgh123").Without("Placeholder")
}

func TestOnlyListedArgumentsMakeATool(t *testing.T) {
	n := newNet(t, "")
	n.Boxed(`pm install x; pm --prefix x install; pm test; pm run install; pm`).
		Want(0, "pm install x in outer\npm --prefix x install in outer\npm test in run\npm run install in run\npm  in run\n")
	n.Postern("run", "--", "pm", "install").Want(0, "in outer")
}

func TestAChangedPathKeepsTheShims(t *testing.T) {
	n := newNet(t, "  - {name: later, commands: [later]}")
	n.Write("venv/bin/pm", "#!/bin/sh\necho \"other pm in $(~/bin/where)\"\n")
	n.Write("venv/bin/later", "#!/bin/sh\necho \"later in $(~/bin/where)\"\n")
	n.Write("venv/activate", "PATH=$PWD/venv/bin:$PATH\n")
	n.Boxed(`! command -v later
		bash -euc '. venv/activate; true last; test $_ = last; pm install; env later; pm test'
		bash -lc '. venv/activate; pm install'
		bash -ic '. venv/activate; pm install' 2>/dev/null
		bash -xc 'PATH=$PATH:/none; true'`).
		Want(0, "other pm in outer\nlater in later\nother pm in run\nother pm in outer\nother pm in outer\n").Without("__postern", "VERSION", "release")
	// A login shell sets PATH afresh.
	n.Policy("tools: [{name: reader, commands: [cat]}]")
	n.Boxed(`sh -lc 'cat /.postern/tools.json'`).Want(0, `"Inside":["reader"]`)
}

func TestAListedCommandOutsideItsToolIsReported(t *testing.T) {
	n := newNet(t, "  - {name: fetch, commands: [curl]}")
	n.Boxed(`/usr/bin/curl -sS https://outer.test`, "--quiet").Want(0, "/usr/bin/curl ran outside the tool fetch")
	n.Postern("status").Want(0, "/usr/bin/curl ran outside the tool fetch")
	n.Boxed(`~/bin/pm install; ~/bin/pm test; ln -s $(command -v inner) .; ./inner where; inner 'curl -V'`, "--trace").
		Want(0, "bin/pm ran outside the tool outer").Without("outside the tool inner", "outside the tool fetch")
}

func TestWhatAToolLeavesRunningGetsTimeAndIsNamed(t *testing.T) {
	n := newNet(t, "")
	n.Write("server", `trap 'sleep 0.2; echo saved; exit' TERM; touch up; while :; do sleep 0.02; done`)
	n.Boxed(`inner 'setsid bash server 2>/dev/null & until test -e up; do sleep 0.02; done; exit 3' || echo status $?`).
		Want(0, "saved\nstatus 3\n", "the tool inner left bash", "which ended with the call")
}
