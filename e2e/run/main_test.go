// Package run tests `postern run` and the commands that read its record.
package run

import (
	"os"
	"testing"

	"github.com/postern/postern/e2e/testnet"
)

func TestMain(m *testing.M) { os.Exit(testnet.Main(m.Run)) }
