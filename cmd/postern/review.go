//go:build linux

package main

import "github.com/spf13/cobra"

func reviewCommands() []*cobra.Command { return nil }
