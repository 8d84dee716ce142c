//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/postern/postern/internal/review/monitor"
	"github.com/postern/postern/internal/sys/cure"
	"github.com/postern/postern/internal/sys/safetext"
	"github.com/postern/postern/internal/sys/xdg"
	"github.com/postern/postern/internal/version"
)

func newMonitorCommand() *cobra.Command {
	var listen, stateFile string
	cmd := &cobra.Command{
		Use:   "monitor [FOLDER...]",
		Short: "Serve Prometheus metrics about the runs",
		Long: `Serve Prometheus metrics, derived from the records, at /metrics.

Each FOLDER holds records, or is one; without any, the state folder's runs.`,
		ValidArgsFunction: completeFolder,
		RunE: func(cmd *cobra.Command, args []string) error {
			folders, err := recordFolders(args)
			if err != nil {
				return err
			}
			if stateFile == "" {
				dirs, err := xdg.Find()
				if err != nil {
					return err
				}
				stateFile = filepath.Join(dirs.State, "monitor.json")
			}
			return serveMetrics(cmd, listen, monitor.Config{
				Folders: folders, StateFile: stateFile, Version: version.String(), Warn: func(err error) { warn(cmd, err) },
			})
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:9733", "listen on this `ADDRESS:PORT`")
	cmd.Flags().StringVar(&stateFile, "state", "", "keep the counts in this `FILE` (default monitor.json in the state folder)")
	return cmd
}

func serveMetrics(cmd *cobra.Command, listen string, config monitor.Config) error {
	if listen == "" { // net.Listen would take it for every interface
		return cure.With(errors.New("--listen is empty"),
			"Give an ADDRESS:PORT, such as 127.0.0.1:9733")
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return cure.With(fmt.Errorf("cannot serve metrics: %w", err),
			"Give a free ADDRESS:PORT with --listen")
	}
	defer listener.Close()
	m, err := monitor.Open(config)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if addr, ok := listener.Addr().(*net.TCPAddr); ok && !addr.IP.IsLoopback() {
		warn(cmd, errors.New("the metrics name refused hosts, and whoever can reach this address can read them"))
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "postern: serving http://%s/metrics from %s\n", listener.Addr(), safetext.Command(config.Folders))
	return errors.Join(m.Serve(ctx, listener), m.Close())
}

// recordFolders returns the FOLDER arguments, or without any the state folder's runs.
func recordFolders(args []string) ([]string, error) {
	if slices.Contains(args, "") {
		return nil, cure.With(errors.New("FOLDER is empty"),
			"Name a folder of records, or none for the state folder's runs")
	}
	if len(args) > 0 {
		return args, nil
	}
	dirs, err := xdg.Find()
	return []string{dirs.Runs()}, err
}

func completeFolder(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}
