GO ?= go
# Keep in step with the linters that .golangci.yml names.
LINT_VERSION := v2.15.0
LINT := .tools/golangci-lint-$(LINT_VERSION)
AS_ROOT := $(if $(filter 0,$(shell id -u)),,-exec $(CURDIR)/scripts/as-root)

.PHONY: build demo test test-unit test-e2e needs lint

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/postern ./cmd/postern

demo: build
	@scripts/install-needs bwrap=bubblewrap
	bin/postern doctor --demo

test: test-unit test-e2e

needs:
	@scripts/install-needs $$(sed 's/#.*//' scripts/needs/*.txt)
	@for script in scripts/needs/*.sh; do [ ! -e "$$script" ] || "$$script" || exit; done

test-unit: needs
	$(GO) test -race $$($(GO) list ./... | grep -v /e2e/)

# The harness builds the binary itself, which go test's cache cannot see.
test-e2e: needs
	$(GO) test -count=1 -timeout 12m $(AS_ROOT) ./e2e/...

lint: $(LINT)
	$(GO) vet ./...
	$(LINT) run

$(LINT):
	GOBIN=$(CURDIR)/.tools $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv .tools/golangci-lint $@

-include mk/*.mk
