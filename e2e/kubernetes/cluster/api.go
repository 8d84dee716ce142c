package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/postern/postern/e2e/testnet"
)

// patience only keeps a hung test from hanging for ever.
const patience = 3 * time.Minute

func (c *Cluster) newClient() *http.Client {
	admin, err := tls.LoadX509KeyPair(c.state+"/admin.crt", c.state+"/admin.key")
	testnet.Must(c.tb, err)
	authority, err := os.ReadFile(c.state + "/ca.crt")
	testnet.Must(c.tb, err)
	config := &tls.Config{Certificates: []tls.Certificate{admin}, RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	config.RootCAs.AppendCertsFromPEM(authority)
	transport := &http.Transport{DialContext: c.Net.Host.DialContext, TLSClientConfig: config, ForceAttemptHTTP2: true}
	return &http.Client{Transport: transport, Timeout: time.Minute}
}

// Get decodes what the API server has at a path, unless into is nil. It costs far less than kubectl, so use it to wait.
func (c *Cluster) Get(path string, into any) error {
	body, err := c.read(path)
	if err != nil || into == nil {
		return err
	}
	return json.Unmarshal(body, into)
}

func (c *Cluster) read(path string) ([]byte, error) {
	response, err := c.api.Get("https://127.0.0.1:6443" + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return body, err
}

// Await waits until done returns true. It asks less often than testnet.Eventually, to leave the cluster some processor time.
func (c *Cluster) Await(what string, done func() bool) {
	c.tb.Helper()
	deadline := time.Now().Add(patience)
	for !done() {
		if time.Now().After(deadline) {
			c.tb.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

type conditions []struct{ Type, Status string }

func (all conditions) hold(kind string) bool {
	return slices.Contains(all, struct{ Type, Status string }{kind, "True"})
}

// Pod is what tests read of a pod.
type Pod struct {
	Metadata struct{ Name, UID, DeletionTimestamp string }
	Status   struct {
		Phase, PodIP                             string
		PodIPs                                   []struct{ IP string }
		Conditions                               conditions
		InitContainerStatuses, ContainerStatuses []ContainerStatus
	}
}

// ContainerStatus is what tests read of a container.
type ContainerStatus struct {
	Name, ContainerID string
	Ready             bool
	RestartCount      int
	State             struct {
		Running    *struct{}
		Terminated *struct{ ExitCode int }
	}
}

// Ready reports whether the pod is ready, and is not being deleted.
func (p Pod) Ready() bool {
	return p.Status.Conditions.hold("Ready") && p.Metadata.DeletionTimestamp == ""
}

// Containers returns the init containers, and then the others.
func (p Pod) Containers() []ContainerStatus {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

// Container returns the one of this name, or else the zero value.
func (p Pod) Container(name string) ContainerStatus {
	for _, container := range p.Containers() {
		if container.Name == name {
			return container
		}
	}
	return ContainerStatus{}
}

// Addresses returns the pod's IPv4 and IPv6 address.
func (p Pod) Addresses() []string {
	var addresses []string
	for _, address := range p.Status.PodIPs {
		addresses = append(addresses, address.IP)
	}
	return addresses
}
