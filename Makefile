GO ?= go
# Every build, test and check then shares its compiled packages, in any checkout.
export GOFLAGS := $(shell $(GO) env GOFLAGS) -trimpath
LINT_VERSION := 2.12.2
LINT := .tools/golangci-lint-$(LINT_VERSION)
AS_ROOT := $(if $(filter 0,$(shell id -u)),,-exec $(CURDIR)/scripts/as-root)
# The tests run programs that go test's cache cannot see, and `make lint` runs vet.
GO_TEST := $(GO) test -count=1 -vet=off
# e2e/kubernetes needs the machine to itself, so test-kubernetes has it.
E2E_PACKAGES ?= $$($(GO) list ./e2e/... | grep -v /e2e/kubernetes)

# For example: make fuzz FUZZTIME=5m FUZZ_PACKAGES=./proxy
FUZZTIME ?= 10s
FUZZ_PACKAGES ?= ./...

.PHONY: build demo test test-unit test-e2e fuzz needs lint

build:
	CGO_ENABLED=0 $(GO) build -o bin/postern ./cmd/postern

demo: build
	@scripts/install-needs bwrap=bubblewrap
	bin/postern doctor --demo

test: test-unit test-e2e test-race

needs:
	@scripts/install-needs $$(sed 's/#.*//' scripts/needs/*.txt)
	@for script in scripts/needs/*.sh; do [ ! -e "$$script" ] || "$$script" || exit; done

# These tests need no root, and nothing but Go, a C compiler and git.
# The race detector would sleep for a second at the end of each package.
test-unit:
	GORACE=atexit_sleep_ms=0 $(GO_TEST) -race $$($(GO) list ./... | grep -v /e2e/)

# Many of these tests wait, so three packages at once keep two cores busy.
test-e2e: needs
	CGO_ENABLED=0 $(GO) build -buildvcs=false -o .tools/postern-test ./cmd/postern
	POSTERN_TEST_BINARY=$(CURDIR)/.tools/postern-test $(GO_TEST) -p 3 -timeout 15m $(AS_ROOT) $(E2E_PACKAGES)

fuzz:
	@GO='$(GO)' scripts/fuzz '$(FUZZTIME)' $(FUZZ_PACKAGES)

lint: $(LINT)
	$(GO) vet ./...
	$(LINT) run

$(LINT):
	GO='$(GO)' scripts/install-go-program github.com/golangci/golangci-lint/v2/cmd/golangci-lint $(LINT_VERSION) $@

-include mk/*.mk
