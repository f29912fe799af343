# Google's SDK takes minutes to compile for each build flavour, so every target
# but test-race shares one.
export CGO_ENABLED := 0

GO       ?= go
PREFIX   ?= /usr/local
MODULE   := github.com/slurm-gcpd/slurm-gcpd
VERSION  ?= $(shell git describe --tags --match 'v[0-9]*' --always --dirty 2>/dev/null || echo devel)
CACHE    := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/slurm-gcpd
LINT     := v2.15.0
LINTER   := $(CACHE)/tools/golangci-lint-$(LINT)/golangci-lint
NFPM_TAG := v2.48.0
NFPM     := $(CACHE)/tools/nfpm-$(NFPM_TAG)/nfpm
BUILD     = $(GO) build -ldflags '-s -w -X $(MODULE)/internal/version.stamped=$(VERSION)'
BINARY   := bin/slurm-gcpd
ARCH     := amd64
HOOKS    := resume suspend resume-fail prolog
SEEDS    ?= 10000
FIRST_SEED ?= $(shell shuf -i 1000000-1000000000000 -n 1)
FUZZTIME ?= 3m
CASES    ?= .

# Set these on the command line; the environment is not asked.
GCE_PROJECT         :=
GCE_ZONE            := us-central1-a
GCE_SUBNET          := default
GCE_TPU_ZONE        := us-central1-b
GCE_TPU_RESERVATION :=

# Tests that run the program use the built one.
export SLURM_GCPD_BINARY := $(CURDIR)/bin/slurm-gcpd

.PHONY: build install package inspect-packages test-packages test-deploy test-deploy-vms test-gce demo test test-race test-slurm-matrix churn churn-slurm-matrix bench bench-slurm-matrix bench-churn soak sabotage fuzz lint clean

build:
	$(BUILD) -o bin/slurm-gcpd ./cmd/slurm-gcpd
	@for hook in $(HOOKS); do ln -sfn slurm-gcpd bin/slurm-gcpd-$$hook; done

# Not "install: build", so that root need not have Go.
install: | bin/slurm-gcpd
	scripts/install.sh '$(BINARY)' '$(PREFIX)' '$(DESTDIR)'

bin/slurm-gcpd:
	$(MAKE) build

package: build $(NFPM)
	rm -rf dist
	@set -e; for arch in $(ARCH); do \
		binary=bin/slurm-gcpd; \
		if [ "linux/$$arch" != "$$($(GO) env GOOS)/$$($(GO) env GOARCH)" ]; then \
			binary=.cache/$$arch/slurm-gcpd; \
			GOOS=linux GOARCH=$$arch $(BUILD) -o $$binary ./cmd/slurm-gcpd; \
		fi; \
		scripts/package.sh $(NFPM) $$binary $$arch '$(VERSION)' dist; \
	done

inspect-packages: package
	test/packages/inspect.sh

test-packages: inspect-packages
	test/packages/boot.sh $(NFPM)

test-deploy: build
	scripts/test-deploy.sh

test-deploy-vms: package
	scripts/apt-install.sh debootstrap qemu-system-x86 e2fsprogs dpkg-dev openssl
	scripts/test-deploy.sh -run TestRenderedScripts -deb $(CURDIR)/dist/*_amd64.deb

examples/startup-script.sh: $(wildcard node/*) scripts/bundle-startup.sh
	scripts/bundle-startup.sh >$@

# The project is a flag, and only this target passes it: no other run can reach Google.
test-gce:
	$(if $(GCE_PROJECT),,$(error this makes real, billed VMs, and only in a project that you name: make test-gce GCE_PROJECT=ID; see docs/assumptions.md))
	$(GO) test -count=1 -timeout 0 -v ./internal/sim/gcesim/contract -project '$(GCE_PROJECT)' -zone '$(GCE_ZONE)' -subnet '$(GCE_SUBNET)' \
		-tpu-zone '$(GCE_TPU_ZONE)' -tpu-reservation '$(GCE_TPU_RESERVATION)' -release '$(VERSION)' -run 'TestAssumptions/($(CASES))'

demo: build
	bin/slurm-gcpd demo

test: build
	scripts/setup-slurm.sh
	scripts/setup-monitoring.sh
	$(GO) test -count=1 -timeout 25m ./...

# With several threads, Go's race runtime crashes on timers in virtual time.
test-race: build
	CGO_ENABLED=1 $(GO) test -race -count=1 -timeout 30m ./internal/...
	CGO_ENABLED=1 $(GO) test -race -count=1 -timeout 30m -cpu 1 ./test/simulation -seeds 40

test-slurm-matrix: build
	$(GO) test -c -o .cache/ ./test/contract ./test/cluster
	scripts/slurm-matrix.sh .cache/contract.test .cache/cluster.test

churn churn-slurm-matrix: export CHURN ?= 20m
churn churn-slurm-matrix: export CHURN_SEED ?= $(shell date +%s)

churn: build
	scripts/setup-slurm.sh
	$(GO) test -count=1 -timeout 0 -v -run TestChurn ./test/cluster

churn-slurm-matrix: build
	$(GO) test -c -o .cache/ ./test/cluster
	scripts/slurm-matrix.sh .cache/cluster.test -- -test.v -test.run TestChurn

bench: build
	scripts/setup-slurm.sh
	cd test/bench && $(GO) test -tags bench -timeout 0 -run '$(CASES)' -skip TestChurn

bench-slurm-matrix: build
	$(GO) test -tags bench -c -o .cache/ ./test/bench
	scripts/slurm-matrix.sh .cache/bench.test -- -test.run TestProlog

bench-churn: build
	scripts/setup-slurm.sh
	cd test/bench && CHURN=$(or $(CHURN),1h) $(GO) test -tags bench -timeout 0 -v -run TestChurn

soak:
	@first=$(FIRST_SEED); echo "$(SEEDS) seeds, from $$first on"; \
		cd test/simulation && $(GO) test -timeout 0 -run TestInvariants -first-seed $$first -seeds $(SEEDS)

sabotage:
	scripts/sabotage.sh

fuzz:
	@set -e; for dir in $$(grep -rl --include='*_test.go' '^func Fuzz' internal | xargs -n1 dirname | sort -u); do \
		for target in $$($(GO) test ./$$dir -list '^Fuzz' | grep '^Fuzz'); do \
			$(GO) test ./$$dir -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME); \
		done; \
	done

lint: $(LINTER)
	$(GO) vet -tags bench,deploy ./...
	$(LINTER) run ./...

$(LINTER):
	GOBIN=$(dir $@) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT)

$(NFPM):
	GOBIN=$(dir $@) $(GO) install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_TAG)

clean:
	rm -rf bin dist .cache
