//go:build !linux

package main

import (
	"fmt"
	"os"
	"runtime"
)

func main() {
	fmt.Fprintf(os.Stderr, "postern: Postern needs Linux, because it is built on network namespaces; this is %s. Run it in a Linux VM or in WSL 2.\n", runtime.GOOS)
	os.Exit(125)
}
