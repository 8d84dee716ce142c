// Package apiserver has the node agent's few questions to the Kubernetes API.
//
// It only reads. An agent never lists pods or nodes, so its load on the API server does not grow with the cluster.
package apiserver

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/postern/postern/internal/sys/cure"
)

const (
	accountDir     = "/var/run/secrets/kubernetes.io/serviceaccount"
	requestTimeout = 10 * time.Second
	maxReply       = 64 << 20
)

var errNotFound = errors.New("the API server has no such object")

// Client acts as the service account of the pod that it runs in.
type Client struct {
	// address is the API server's host and port.
	address   string
	tokenFile string
	http      *http.Client
}

// InCluster returns a Client from what the kubelet gives each pod.
func InCluster() (*Client, error) {
	host := os.Getenv("KUBERNETES_SERVICE_HOST")
	authority, err := os.ReadFile(filepath.Join(accountDir, "ca.crt"))
	roots := x509.NewCertPool()
	if host == "" || err != nil || !roots.AppendCertsFromPEM(authority) {
		return nil, cure.With(errors.New("this is not a pod with a service account token"),
			"Install Postern's Helm chart, which starts the agent on each node")
	}
	transport := &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		ForceAttemptHTTP2: true,
		// A watch is silent, so only a ping shows that its server has gone.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
	return &Client{
		address:   net.JoinHostPort(host, os.Getenv("KUBERNETES_SERVICE_PORT")),
		tokenFile: filepath.Join(accountDir, "token"),
		http:      &http.Client{Transport: transport},
	}, nil
}

func (c *Client) open(ctx context.Context, path string) (io.ReadCloser, error) {
	token, err := os.ReadFile(c.tokenFile) // The kubelet renews it.
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+c.address+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, fmt.Errorf("get %s: %w", path, errNotFound)
	}
	return nil, fmt.Errorf("get %s: the API server answered %s", path, response.Status)
}

func get[Object any](ctx context.Context, c *Client, path string) (Object, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var object Object
	body, err := c.open(ctx, path)
	if err != nil {
		return object, err
	}
	defer body.Close()
	if err := json.NewDecoder(io.LimitReader(body, maxReply)).Decode(&object); err != nil {
		return object, fmt.Errorf("get %s: %w", path, err)
	}
	return object, nil
}
