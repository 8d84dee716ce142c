// Package activity tests the record of what ran, through the real binary.
package activity

import (
	"os"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestMain(m *testing.M) { os.Exit(testnet.Main(m.Run)) }
