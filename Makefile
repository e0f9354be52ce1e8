VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST      ?= dist

# The packages whose behaviour depends on the Redis server.
REDIS_PACKAGES = ./internal/store/... ./worker/... ./client/... ./lockmgr/... ./test/topology/...

# Those whose behaviour depends on the SQL server.
SQL_PACKAGES = ./handlers ./client/outbox ./internal/database/... ./internal/capture/install ./internal/capture/keyform ./internal/capture/relay ./test/follow ./test/limits

# Compiling is a third of a first run: each package that imports go-redis takes seconds. With
# -trimpath other checkouts reuse the result, and without debug tables it is a fifth quicker.
export GOFLAGS := $(shell go env GOFLAGS) -trimpath -gcflags=all=-dwarf=false

# Some tests build and run the daemon, which go test's cache cannot see. `make lint` vets.
# The race detector would sleep for a second as each process exits.
GO_TEST = SETTLE_TEST_REQUIRE=1 GORACE=atexit_sleep_ms=0 go test -race -count=1 -vet=off

.PHONY: help build test test-upgrade test-bench test-redis8 test-valkey test-mysql8 test-postgres lint lint-go lint-lua lint-types soak follow follow-code mutants upgrade bench bench-database api dist check-deployments check-release servers libraries

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-18s %s\n", $$1, $$2 }' Makefile

build: ## Build ./settle
	go build -gcflags=all= ./cmd/settle

# The daemon is compiled first, so that no test with a deadline competes with that.
test: servers libraries ## Run the tests, with a one-minute fault run
	GOGC=400 go run ./cmd/settle version
	SETTLE_FAULT_DURATION=1m $(GO_TEST) -timeout 15m -skip '^TestUpgrade' ./...

test-upgrade: servers ## Build the last release, and test the upgrade from it
	$(GO_TEST) -run '^TestUpgrade' $(sort $(dir $(shell grep -rl --exclude-dir=.tools --include='*_test.go' '^func TestUpgrade' .)))

test-bench: servers ## Run the benchmark's own tests
	cd bench && $(GO_TEST) ./...

test-redis8: ## Run the Redis tests on Redis 8
	server=$${SETTLE_TEST_REDIS_SERVER:-$$(scripts/tool redis-server)} && \
	SETTLE_TEST_REDIS_SERVER=$$server $(GO_TEST) $(REDIS_PACKAGES)

test-valkey: ## Run the Redis tests on Valkey
	server=$$(scripts/tool valkey-server) && \
	SETTLE_TEST_REDIS_SERVER=$$server $(GO_TEST) $(REDIS_PACKAGES)

test-mysql8: ## Run the SQL tests on MySQL 8, in MariaDB's place
	server=$${SETTLE_TEST_MYSQL_SERVER:-$$(scripts/tool mysqld)} && \
	SETTLE_TEST_MYSQL_SERVER=$$server $(GO_TEST) $(SQL_PACKAGES)

test-postgres: servers ## Run the tests of following, the differential one too, on PostgreSQL 14 and 18
	for version in 14 18; do \
		server=$$(scripts/tool postgres-$$version) && \
		SETTLE_TEST_POSTGRES_SERVER=$$server SETTLE_FOLLOW_SEEDS=20 $(GO_TEST) ./internal/capture/follow ./internal/capture/keyform ./test/follow || exit; \
	done

lint: lint-go lint-lua lint-types ## Run golangci-lint and go vet on both modules, luacheck, tsc and mypy

lint-types: libraries
	packages=$$(scripts/tool node-orms)/node_modules && \
	$$packages/.bin/tsc --noEmit --strict --checkJs --allowJs --module nodenext --target es2022 --typeRoots $$packages/@types --types node js/reads.js js/*.d.ts
	python=$$(scripts/tool python) && cd python && $$python -m mypy --cache-dir ../.tools/mypy-cache settle_reads

lint-lua: servers
	luacheck --quiet --no-color .

# -race makes these share compiled packages with `make test`.
lint-go: GOFLAGS += -race
# The linters and the compiler spend much of their time collecting garbage.
lint-go: export GOGC := 300
# A shared cache replays findings under another checkout's paths, which the path rules miss.
lint-go: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/golangci-lint-cache
lint-go:
	lint=$$(scripts/tool golangci-lint) && $$lint run ./... && cd bench && $$lint run ./...
	go vet ./...
	go vet -C bench ./...

soak: servers ## Inject faults for 30 minutes
	SETTLE_TEST_REQUIRE=1 SETTLE_FAULT_DURATION=30m go test -count=1 -timeout 45m -v ./test/fault

follow: servers ## Compare followed values with their queries on 100 random schemas
	SETTLE_TEST_REQUIRE=1 SETTLE_FOLLOW_SEEDS=100 go test -count=1 -timeout 45m -run EveryStoredValue ./test/follow

follow-code: servers libraries ## Compare followed code with the database on every ORM, and measure it
	SETTLE_TEST_REQUIRE=1 SETTLE_FOLLOW_CODE=1 go test -count=1 -timeout 30m -run EveryStoredPage -bench Code -benchtime 1x ./test/follow

mutants: servers ## Break the engine in turn, and require that the fault suite notices
	SETTLE_TEST_REQUIRE=1 SETTLE_FAULT_MUTANTS=1 go test -count=1 -timeout 30m -v -run Mutant ./test/follow ./test/fault

upgrade: servers ## Have the release store a million keys, and time their migration
	SETTLE_TEST_REQUIRE=1 SETTLE_UPGRADE_KEYS=1000000 go test -count=1 -timeout 45m -v -run 'UpgradeKeeps.*/standalone' ./test/release

bench: servers ## Measure against peers, and rewrite bench/README.md; needs Node.js
	cd bench && npm ci --prefix bullmq --ignore-scripts --no-audit --no-fund && go run . -write . $(ARGS)

bench-database: servers ## Measure triggers, settled reads, tags, batches and reads
	cd bench && go test -run '^$$' -bench '$(or $(ARGS),.)' -benchtime 1x -timeout 30m ./database

api: ## Rewrite api.txt, the listing of the public Go API
	go test -count=1 ./test/release -run TestPublicAPIMatchesItsListing -update

dist: ## Build release archives and their checksums in dist/
	scripts/dist $(VERSION) $(DIST) $(PLATFORMS)

check-deployments: ## Check each file in deployments/ with its own tool
	scripts/check-deployments

check-release: servers ## Install and use the last commit outside the checkout
	SETTLE_TEST_REQUIRE=1 go test -count=1 -timeout 30m -tags release -v ./test/release

servers:
	@scripts/install-servers

libraries: servers
	@scripts/tool node-orms >/dev/null && scripts/tool python >/dev/null
