package review

import (
	"fmt"
	"testing"
)

func TestVerify(t *testing.T) {
	t.Parallel()
	n := newNet(t)
	run := n.Boxed("echo a > a; getent hosts refused.example || :", "--disposable").Want(0)
	rec := n.LastRun()
	run.Want(0, "record digest "+rec.Digest)
	n.Postern("verify", "--digest", rec.Digest).Want(0, "intact")
	n.Postern("verify", "--digest", "abc").Want(2, "no SHA-256 digest")
	for i, c := range []struct{ damage, want string }{
		{"sed -i s/refused/allowed/ events.jsonl", "edited"},
		{"truncate -s -1 events.jsonl", "cut"},
		{"rm denied.pcapng", "missing"},
		{"echo >> changes.patch", "edited"},
		{`sed -i 's/"exit_status": 0/"exit_status": 1/' run.json`, "edited"},
		{`sed -i '/"finished"/d' run.json`, "edited"},
		{"truncate -s 100 run.json", "damaged"},
		{"rm run.json", "missing"},
	} {
		n.Shell(fmt.Sprintf("mkdir ~/%d; cd ~/%[1]d; cp %s/*.* .; %s; postern verify ./", i, rec.Dir, c.damage)).Want(1, "NOT INTACT", c.want)
	}
	n.Postern("apply", n.Path("~/3")).Want(2, "not as the run left it")
	n.Postern("report", n.Path("~/0")).Want(0, "NOT INTACT")

	n.Shell(`cd ~/4; sum=$(grep -v '^  "digest":' run.json | sha256sum | cut -c-64); sed -i "s/^  \"digest\": .*/  \"digest\": \"sha256:$sum\",/" run.json; postern verify ./`).Want(0, "intact")
	n.Postern("verify", n.Path("~/4"), "--digest", rec.Digest).Want(1, "rewritten")
}
