# The end-to-end tests again, on a binary with the race detector. A race in any
# of Postern's processes fails them; e2e/testnet/race.go says how.

RACE_BINARY := $(CURDIR)/.tools/postern-race

# These are left out, and the other targets have them:
# - e2e/install, which tests the binaries that it builds itself, and e2e/kubernetes, whose gateways have a limit on memory;
# - the peak memory of the tests that e2e/load/main_test.go lists, and of those in
#   e2e/inspect/load_test.go.
RACE_PACKAGES ?= $$($(GO) list ./e2e/... | grep -v -e /e2e/install -e /e2e/kubernetes)

# To stay short, `make test` repeats only a few quick packages in which much happens at once.
test: RACE_PACKAGES = $(addprefix ./e2e/,budget day dns run)

.PHONY: test-race race-binary

test-race: needs race-binary
	POSTERN_TEST_RACE_BINARY=$(RACE_BINARY) $(GO_TEST) -timeout 12m $(AS_ROOT) $(RACE_PACKAGES)

# It is built once for all packages, from what test-unit has compiled already.
# The hooks replace the detector's own because they are linked first. The binary
# is static so that it runs in a container that holds nothing else. The linker
# warns of getaddrinfo, which cmd/postern/race.go keeps from being called, and of the lookups of users.
race-binary:
	CGO_ENABLED=1 $(GO) build -race -buildvcs=false -o $(RACE_BINARY) -ldflags "-linkmode=external \
		-extld '$(CC) e2e/testnet/testdata/racehooks.c' -extldflags '-static -Wl,--allow-multiple-definition'" ./cmd/postern
