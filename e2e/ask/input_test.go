package ask

import "testing"

func TestCheckSaysWhatWouldBeAsked(t *testing.T) {
	u := newUser(t)
	const held = "a run would hold the connection and ask you"
	u.Postern("check", "new.test").Want(1).Without(held)
	u.Postern("check", "--ask", "--json", "new.test").Want(1, `"asks":true`)
	u.Policy("{ask: true, network: {allow: [good.test], deny: [denied.test]}}")
	for _, destination := range []string{"new.test", "good.test:22", "http://203.0.113.7/"} {
		u.Postern("check", destination).Want(1, held)
	}
	for _, destination := range []string{"denied.test", "10.0.0.1", "localhost:80", "http://new.test:443/", "new.test:53"} {
		u.Postern("check", destination).Want(1).Without(held)
	}
	u.Postern("check", "good.test").Want(0).Without(held)
	u.Postern("check", "--audit", "new.test").Want(0).Without(held)
	u.Postern("check", "--ask=false", "new.test").Want(1).Without(held)
}

func TestBadInputNamesTheCause(t *testing.T) {
	u := newUser(t)
	u.Boxed("true", "--ask", "--audit").Want(125, "--ask would have nothing to ask")
	u.Boxed("true", "--ask", "--ask-timeout=0").Want(125, "--ask-timeout needs a time above zero")
	u.Boxed("true", "--ask", "--ask-timeout=60").Want(125, "--ask-timeout", "missing unit")
	u.Boxed("true", "--ask-timeout=5m").Want(0, "--ask-timeout has no effect without --ask")
	u.Write("~/odd.yaml", "ask: sometimes")
	u.Boxed("true", "--policy", u.Path("~/odd.yaml")).Want(125, "odd.yaml:1", "write true or false")
	u.Postern("pending", u.LastRun().ID).Want(2, "is finished")
	u.Postern("deny", "new.test").Want(2, "no question about new.test is open")
}
