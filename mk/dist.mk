NFPM_VERSION := v2.46.3
NFPM := .tools/nfpm-$(NFPM_VERSION)
ACTIONLINT_VERSION := v1.7.12
ACTIONLINT := .tools/actionlint-$(ACTIONLINT_VERSION)

DIST ?= dist
ARCHES ?= amd64 arm64

.PHONY: dist dist-tools lint-workflows

# VERSION=v1.2.3 overrides the version that the git tag gives.
dist: dist-tools
	GO='$(GO)' NFPM='$(CURDIR)/$(NFPM)' VERSION='$(VERSION)' packaging/build '$(DIST)' $(ARCHES)

dist-tools: $(NFPM)

lint: lint-workflows

lint-workflows: $(ACTIONLINT)
	$(ACTIONLINT) .github/workflows/*.yml

# The flags are those of `make build`, so the two share compiled packages.
$(NFPM):
	CGO_ENABLED=0 GOBIN=$(CURDIR)/.tools $(GO) install -trimpath github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
	mv .tools/nfpm $@

$(ACTIONLINT):
	GO='$(GO)' scripts/install-go-program github.com/rhysd/actionlint/cmd/actionlint $(ACTIONLINT_VERSION:v%=%) $@
