package containers

import (
	"fmt"
	"net/http"
	"testing"
)

func TestCredentialStaysInTheGateway(t *testing.T) {
	t.Parallel()
	const secret = "s3cret-that-only-the-gateway-knows"
	e := docker(t).withCompose()
	e.Web("api.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "authorised:", r.Header.Get("Authorization") == "Bearer "+secret)
	}))
	e.Write("~/policy.yaml", `
network:
  allow: [{host: api.test, methods: [GET]}]
credentials:
  - {env: API_TOKEN, from: {env: API_TOKEN}, hosts: [api.test]}
`)
	e.sh(`docker run -d --name closed --network none --cap-add NET_ADMIN --dns-search corp.test --dns-option ndots:5 \
			-v link:/run/postern-link postern sidecar namespace
		docker run -d --name gateway --cap-drop ALL -e API_TOKEN=` + secret + ` -v link:/run/postern-link -v handout:/run/postern \
			-v $HOME/policy.yaml:/etc/postern/policy.yaml:ro postern sidecar`).Want(0)
	const healthy = "docker exec gateway postern sidecar health && echo healthy"
	const call = `. /run/postern/env; curl -sS -H "Authorization: Bearer $API_TOKEN" https://api.test/`
	e.await(healthy, "healthy")
	e.sh(e.run + "--network container:closed -v handout:/run/postern:ro --name task busybox sleep 999").Want(0)

	e.in("task", call).Want(0, "authorised: true")
	e.in("task", call+" -X DELETE").Want(0, "[method]")
	e.in("task", "cat /run/postern/*").Want(0, "API_TOKEN=", "BEGIN CERTIFICATE").Without(secret, "PRIVATE KEY")
	e.in("task", "cat /etc/resolv.conf").Want(0, "search corp.test", "ndots:5")
	e.sh("docker exec gateway postern log").Want(0, "api.test").Without("corp.test")
	e.sh("docker restart gateway").Want(0)
	e.await(healthy, "healthy")
	e.in("task", call).Want(0, "authorised: true")
}
