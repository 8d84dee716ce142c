package guestinit

import "testing"

func TestAContainerKeepsItsOwnSettings(t *testing.T) {
	const config = `{"process":{"env":["PIP_CERT=own"],"rlimits":[{"hard":18446744073709551615}]},"mounts":[{"destination":"/dev"}],"other":1}`
	const want = `{"mounts":[{"destination":"/dev"},{"destination":"/dev/postern","source":"/.postern","type":"bind","options":["rbind","ro"]}],` +
		`"other":1,"process":{"env":["PIP_CERT=own","SSL_CERT_FILE=new"],"rlimits":[{"hard":18446744073709551615}]}}`
	got, err := withCertificates([]byte(config), []string{"PIP_CERT=new", "SSL_CERT_FILE=new"})
	if err != nil || string(got) != want {
		t.Fatalf("got %s (%v)\nwant %s", got, err, want)
	}
}
