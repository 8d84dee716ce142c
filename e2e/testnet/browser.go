package testnet

import "os"

// Browser returns the start of a command line for headless Chromium that asks for nothing by itself.
func Browser() string {
	program := "chromium"
	if _, err := os.Stat("/usr/bin/google-chrome"); err == nil {
		program = "google-chrome"
	}
	return program + " --headless --disable-gpu --disable-quic --no-first-run" +
		" --disable-background-networking --disable-component-update --disable-sync"
}
