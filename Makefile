# Google's SDK takes minutes to compile for each build flavour, so every target
# but test-race shares one.
export CGO_ENABLED := 0

GO       ?= go
PREFIX   ?= /usr/local
MODULE   := github.com/slurm-gcpd/slurm-gcpd
VERSION  ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
CACHE    := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/slurm-gcpd
LINT     := v2.15.0
LINTER   := $(CACHE)/tools/golangci-lint-$(LINT)/golangci-lint
HOOKS    := resume suspend resume-fail
SEEDS    ?= 10000
FUZZTIME ?= 3m

# Tests that run the program use the built one.
export SLURM_GCPD_BINARY := $(CURDIR)/bin/slurm-gcpd

.PHONY: build install demo test test-race test-slurm-matrix soak sabotage fuzz lint clean

build:
	$(GO) build -ldflags '-s -w -X $(MODULE)/internal/version.stamped=$(VERSION)' -o bin/slurm-gcpd ./cmd/slurm-gcpd
	@for hook in $(HOOKS); do ln -sfn slurm-gcpd bin/slurm-gcpd-$$hook; done

# Not "install: build", so that root need not have Go.
install:
	install -D -m 0755 bin/slurm-gcpd $(DESTDIR)$(PREFIX)/bin/slurm-gcpd
	@for hook in $(HOOKS); do ln -sfn slurm-gcpd $(DESTDIR)$(PREFIX)/bin/slurm-gcpd-$$hook; done
	install -d $(DESTDIR)$(PREFIX)/lib/systemd/system $(DESTDIR)/etc/slurm-gcpd
	sed 's|/usr/bin/|$(PREFIX)/bin/|' systemd/slurm-gcpd.service >$(DESTDIR)$(PREFIX)/lib/systemd/system/slurm-gcpd.service

demo: build
	bin/slurm-gcpd demo

test: build
	scripts/setup-slurm.sh
	$(GO) test -count=1 -timeout 20m ./...

# With several threads, Go's race runtime crashes on timers in virtual time.
test-race: build
	CGO_ENABLED=1 $(GO) test -race -count=1 -timeout 30m ./internal/...
	CGO_ENABLED=1 $(GO) test -race -count=1 -timeout 30m -cpu 1 ./test/simulation -seeds 40

test-slurm-matrix: build
	$(GO) test -c -o .cache/ ./test/contract ./test/cluster
	scripts/slurm-matrix.sh .cache/contract.test .cache/cluster.test

soak:
	cd test/simulation && $(GO) test -timeout 0 -run TestInvariants -seeds $(SEEDS)

sabotage:
	scripts/sabotage.sh

fuzz:
	@set -e; for dir in $$(grep -rl --include='*_test.go' '^func Fuzz' internal | xargs -n1 dirname | sort -u); do \
		for target in $$($(GO) test ./$$dir -list '^Fuzz' | grep '^Fuzz'); do \
			$(GO) test ./$$dir -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME); \
		done; \
	done

lint: $(LINTER)
	$(GO) vet ./...
	$(LINTER) run ./...

$(LINTER):
	GOBIN=$(dir $@) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT)

clean:
	rm -rf bin dist .cache
