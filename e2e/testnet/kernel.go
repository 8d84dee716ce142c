package testnet

import "testing"

// Kernel returns the folder of an unpacked kernel package, for --vm-kernel.
func Kernel(tb testing.TB) string {
	tb.Helper()
	return tool(tb, "vm/kernel")
}

// KernelPackage returns the package that Kernel was unpacked from.
func KernelPackage(tb testing.TB) string {
	tb.Helper()
	return tool(tb, "vm/kernel.deb")
}
