# The clients for Go, TypeScript, Java and Rust, and the API reference.

GO_TOOLS := $(CURDIR)/.tools/go
NODE_MODULES := clients/typescript/node_modules/.package-lock.json
NPM := npm --prefix clients/typescript --silent
MVN := mvn --batch-mode --quiet --file clients/java
CARGO := cd clients/rust && cargo
# Debug information would double the build's time and size.
export CARGO_PROFILE_DEV_DEBUG ?= false

# The other languages' own builds generate their stubs, so those cannot go stale.
COMMITTED := $(STUBS)/memoryd/v1 $(CONTRACT) clients/go/v1 docs/api.md

.PHONY: generate generate-go generate-reference check-generated drivers
.PHONY: test-clients lint-clients bench-clients

generate: generate-python generate-reference generate-go $(NODE_MODULES)
	$(NPM) run generate
	$(MVN) generate-sources
	$(CARGO) build --quiet --locked

generate-reference: generate-python .venv/.run
	$(BIN)/python clients/reference.py $(CONTRACT) docs/api.md

generate-go: $(GO_TOOLS)/.installed .venv/.lint
	rm -rf clients/go/v1
	cd clients/go && $(CURDIR)/$(BIN)/buf generate

check-generated:
	rm -f $(STUBS)/memoryd/v1/*_pb2*
	$(MAKE) generate-python generate-reference generate-go
	@test -z "$$(git status --porcelain $(COMMITTED) | tee /dev/stderr)" \
		|| { echo "Generated files are stale: run 'make generate' and commit the result."; exit 1; }

drivers: $(NODE_MODULES)
	go -C clients/go build -o $(GO_TOOLS)/driver ./internal/driver
	$(NPM) run build
	$(MVN) test-compile dependency:build-classpath -Dmdep.outputFile=target/classpath
	$(CARGO) build --quiet --locked --example driver $(CARGO_FLAGS)

test-clients: drivers .venv/.dev
	$(BIN)/pytest -m clients tests/polyglot $(ARGS)

bench-clients: CARGO_FLAGS := --release
bench-clients: drivers .venv/.run
	$(BIN)/python -m benchmarks.languages $(ARGS)

lint-clients: $(GO_TOOLS)/.installed $(NODE_MODULES)
	test -z "$$(gofmt -l clients/go | tee /dev/stderr)"
	cd clients/go && go vet ./... && $(GO_TOOLS)/staticcheck ./...
	$(NPM) run lint
	$(MVN) checkstyle:check
	$(CARGO) fmt --check
	$(CARGO) clippy --quiet --locked --all-targets -- --deny warnings

$(GO_TOOLS)/.installed: clients/go/tools/go.mod clients/go/tools/go.sum
	GOBIN=$(GO_TOOLS) go -C clients/go/tools install tool
	@touch $@

$(NODE_MODULES): clients/typescript/package-lock.json
	$(NPM) ci --ignore-scripts
