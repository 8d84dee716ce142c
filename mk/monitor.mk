.PHONY: dashboards test-dashboards lint-dashboards

dashboards:
	$(GO) -C dashboards/generate run .

test: test-dashboards
test-dashboards:
	$(GO) -C dashboards/generate test -count=1 ./...

lint: lint-dashboards
lint-dashboards: $(LINT)
	$(GO) -C dashboards/generate vet ./...
	cd dashboards/generate && $(CURDIR)/$(LINT) run
