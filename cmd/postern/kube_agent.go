//go:build linux

package main

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/kube/agent"
	"github.com/postern/postern/internal/sys/cure"
)

func newKubeAgentCommand() *cobra.Command {
	var config agent.Config
	cmd := &cobra.Command{
		Use:   "agent --node NAME",
		Short: "Serve the confined pods of one node",
		Long: `Serve the confined pods of one node. The Helm chart runs this on each node.

The agent installs the CNI plugin, keeps each pod's sockets for its gateway, and
serves the node's metrics. Each folder must have the same path as on the node.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkAgentConfig(config); err != nil {
				return err
			}
			config.Log = func(line string) { cure.Print(cmd.ErrOrStderr(), errors.New(line)) }
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return agent.Run(ctx, config)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Node, "node", "", "the `NAME` of this node in the cluster")
	flags.StringVar(&config.Listen, "listen", ":9733", "serve metrics and probes on this `ADDRESS:PORT`")
	flags.StringVar((*string)(&config.Folder), "node-dir", "/var/lib/postern-node", "keep the node's state in this `FOLDER`")
	flags.StringVar(&config.ConfDir, "cni-conf-dir", "/etc/cni/net.d", "the runtime's `FOLDER` of CNI configurations")
	flags.StringVar(&config.BinDir, "cni-bin-dir", "/opt/cni/bin", "the runtime's `FOLDER` of CNI plugins")
	flags.StringVar(&config.KubeletDir, "kubelet-dir", "/var/lib/kubelet", "the kubelet's root `FOLDER`")
	flags.Func("pod-range", "pods have addresses in this `CIDR` (default: this node's pod range)", addRange(&config.Ranges.Pods))
	flags.Func("service-range", "Services have addresses in this `CIDR` (default: ask the API server)", addRange(&config.Ranges.Services))
	flags.Func("node-range", "nodes have addresses in this `CIDR`", addRange(&config.Ranges.Nodes))
	return cmd
}

func addRange(ranges *[]netip.Prefix) func(string) error {
	return func(text string) error {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return errors.New("it is no address range, such as 10.244.0.0/16")
		}
		*ranges = append(*ranges, prefix.Masked())
		return nil
	}
}

func checkAgentConfig(config agent.Config) error {
	if config.Node == "" {
		return cure.With(errors.New("--node is missing"), "Give the node's name, as `kubectl get nodes` shows it")
	}
	for _, dir := range []string{string(config.Folder), config.ConfDir, config.BinDir, config.KubeletDir} {
		if !filepath.IsAbs(dir) {
			return fmt.Errorf("%q is not an absolute path, which each of the agent's folders must be", dir)
		}
	}
	return nil
}
