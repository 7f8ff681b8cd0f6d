# Each example takes its own flags in ARGS: make load ARGS=--help
ARGS ?=
PREFIX ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
FUZZTIME ?= 1m
# RACE=1 puts the race detector in the tests, and in the cupo binary that they start.
RACE ?=
TESTFLAGS ?=
# MODULE=1 has install, run and soak use the dynamic module.
MODULE ?=
with_module := $(filter-out 0,$(MODULE))

MODULES := $(dir $(wildcard go.mod examples/go.mod examples/test/*/go.mod))
LINTER_VERSION := v2.15.0
LINTER := $(CURDIR)/.tools/golangci-lint-$(LINTER_VERSION)/golangci-lint

# Built first and run by exec, so that Ctrl-C, SIGTERM and the exit status are the example's own.
example = go build -C examples -o ../.tools/examples/$@ ./$(1) && exec .tools/examples/$@ $(2) $(ARGS)
flag = $(if $($(2)),--$(1) '$($(2))')

.PHONY: build module install run test test-short tools lint fuzz load bench soak dist clean help

build: ## bin/cupo
	CGO_ENABLED=0 go build -trimpath -ldflags '-X main.version=$(VERSION)' -o bin/cupo ./cmd/cupo

# It needs Linux and a C compiler. go build also writes a header, which nothing needs.
module: ## bin/libcupo.so: cupo as a dynamic module for Envoy
	CGO_ENABLED=1 go build -trimpath -buildmode=c-shared -ldflags '-X main.version=$(VERSION)' -o bin/libcupo.so ./cmd/module
	@rm -f bin/libcupo.h

install: build $(if $(with_module),module) ## copy cupo to PREFIX/bin, and with MODULE=1 the module to PREFIX/lib
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/cupo '$(DESTDIR)$(PREFIX)/bin/cupo'
	$(if $(with_module),install -D -m 755 bin/libcupo.so '$(DESTDIR)$(PREFIX)/lib/libcupo.so')

run: ## Envoy, cupo, memcached and a small API on loopback, until Ctrl-C (MODULE)
	@$(call example,run,$(if $(with_module),--module))

# One package at a time: most start servers, and would starve each other on a small machine.
# Never cached: go test cannot see that the cupo binary under test has changed.
# examples/test/deploy only checks files, so the race detector would just double its long compile.
test: tools ## every test, on a real Envoy and a real memcached (RACE, TESTFLAGS)
	@status=0; for module in $(MODULES); do \
		race=$(if $(RACE),-race); [ $$module != examples/test/deploy/ ] || race=; \
		go test -C $$module -count 1 -p 1 -timeout 20m $$race $(TESTFLAGS) ./... || status=1; \
	done; exit $$status

# A test file that needs a server starts with //go:build !short. Under that tag, starting one fails.
# examples/test/deploy is left out, as it begins by building cupo.
test-short: ## the tests that need no server, in seconds (TESTFLAGS)
	go test -short -tags short $(TESTFLAGS) ./...
	go test -C examples -short -tags short $(TESTFLAGS) ./...

# Ahead of the tests, so that no download counts against their timeouts.
tools: ## fetch the programs that the tests need and PATH lacks into .tools/
	@go run ./envoy/envoytest/fetch envoy memcached nginx nutcracker first-release curl promtool chromium egctl $(if $(filter Linux,$(shell uname)),systemd-analyze)

lint: $(LINTER) ## go vet and golangci-lint
	@status=0; for module in $(MODULES); do \
		(cd $$module && go vet ./... && '$(LINTER)' run ./...) || status=1; \
	done; exit $$status

$(LINTER):
	GOBIN='$(@D)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)

# Left alone, go test spends up to a minute shrinking each new input, and hardly fuzzes.
fuzz: ## each fuzz target in turn, for FUZZTIME
	@set -e; grep -ro --include '*_test.go' '^func Fuzz[A-Za-z0-9_]*' cmd counters envoy examples extauthz | while IFS=': ' read -r file _ target; do \
		echo "$$file: $$target"; \
		go test -C "$${file%/*}" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x; \
	done

load: ## mixed traffic through Envoy, checked against the limits (RATE, DURATION)
	@$(call example,load,$(call flag,rate,RATE) $(call flag,duration,DURATION))

bench: ## decisions a second, beside the binary of envoyproxy/ratelimit (RATELIMIT) or of another cupo (BASELINE), for DURATION
	@$(call example,test/bench,$(call flag,ratelimit,RATELIMIT) $(call flag,baseline,BASELINE) $(call flag,duration,DURATION))

soak: ## load through Envoy with random faults (RATE, DURATION, MODULE)
	@$(call example,test/soak,$(if $(with_module),--module) $(call flag,rate,RATE) $(call flag,duration,DURATION))

dist: ## release archives and their checksums
	go run -C examples/deploy ./dist -root '$(CURDIR)' -out '$(CURDIR)/dist' -version '$(VERSION)' $(ARGS)

clean: ## remove what was built or fetched
	rm -rf bin dist out .tools

help: ## this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-10s %s\n", $$1, $$2}' Makefile
