SMOKESCREEN_VERSION := v0.1.0
SANDBOX_RUNTIME_VERSION := 0.0.84
PEERS_DIR := .tools/peers-$(SMOKESCREEN_VERSION)-$(SANDBOX_RUNTIME_VERSION)

# For example: make bench ROWS=bulk,dns ROUNDS=3 PEERS=no
ROWS ?=
ROUNDS ?= 9
SLICE ?= 400ms
PEERS ?= yes
WITH_PEERS := $(filter yes,$(PEERS))

.PHONY: bench bench-peers

bench: $(if $(WITH_PEERS),bench-peers)
	$(if $(filter yes no,$(PEERS)),,$(error PEERS is yes or no, not "$(PEERS)"))
	@scripts/install-needs bwrap=bubblewrap /etc/ssl/certs/ca-certificates.crt=ca-certificates \
		/usr/bin/git=git /usr/bin/node=nodejs /usr/bin/npm=npm setpriv=util-linux \
		qemu-system-x86_64=qemu-system-x86 busybox=busybox-static
	@scripts/needs/vm.sh
	@$(GO) test $(AS_ROOT) ./bench -run '^$$' -bench Table -benchtime 1x -timeout 30m \
		-args -rows='$(ROWS)' -rounds=$(ROUNDS) -slice=$(SLICE) $(if $(WITH_PEERS),-peers=$(CURDIR)/$(PEERS_DIR))

bench-peers:
	@scripts/install-needs squid=squid tinyproxy=tinyproxy-bin dnsmasq=dnsmasq-base \
		/usr/bin/mitmdump=mitmproxy /usr/bin/node=nodejs npm=npm socat=socat /usr/bin/rg=ripgrep
	@[ -e $(PEERS_DIR)/smokescreen ] || \
		GOBIN=$(CURDIR)/$(PEERS_DIR) $(GO) install github.com/stripe/smokescreen@$(SMOKESCREEN_VERSION)
	@[ -e $(PEERS_DIR)/node_modules/.bin/srt ] || npm install --prefix $(PEERS_DIR) --ignore-scripts \
		--no-audit --no-fund --loglevel=error @anthropic-ai/sandbox-runtime@$(SANDBOX_RUNTIME_VERSION)
	@[ -e $(PEERS_DIR)/squid-openssl ] || bench/unpack-squid-openssl $(PEERS_DIR)/squid-openssl
