PYTHON ?= python3
UV := .tools/uv/bin/uv
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --python .venv --constraints requirements.lock

# Generated code refuses runtimes older than its generator, so this is the oldest that we support.
PROTOC := $(UV) tool run --python '>=3.11,<3.14' --from grpcio-tools==1.66.2 \
	--with mypy-protobuf==3.6.0 --with protobuf==5.27.2 python -m grpc_tools.protoc -Iprotos
PROTOS := $(sort $(wildcard protos/memoryd/v1/*.proto))
STUBS := clients/python
CONTRACT := server/memoryd_server/rpc/contract.binpb

.PHONY: run test bench bench-plot bench-soak bench-import bench-recall fit-ranking lint generate-python lock

run: .venv/.run
	$(BIN)/memoryd serve $(ARGS)

test: .venv/.dev
	$(BIN)/pytest $(ARGS)

bench: .venv/.run .tools/peers/.synced
	$(BIN)/python -m benchmarks $(ARGS)

bench-plot: .tools/peers/.synced
	.tools/peers/bin/python -m benchmarks.plot $(ARGS)

bench-soak: .venv/.run
	$(BIN)/python -m benchmarks.soak $(ARGS)

bench-import: .venv/.dev
	$(BIN)/python -m benchmarks.importing $(ARGS)

bench-recall: .venv/.run .tools/peers/.synced
	$(BIN)/python -m benchmarks.recall $(or $(DATA),$(error Give DATA="DIR...")) $(ARGS)

fit-ranking: .venv/.run
	$(BIN)/python -m benchmarks.recall $(or $(DATA),$(error Give DATA="DIR...")) --fit $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/buf lint
	$(BIN)/buf format --diff --exit-code

# The descriptor set keeps the protos' comments, for reflection to serve.
generate-python: $(UV)
	$(PROTOC) --python_out=$(STUBS) --mypy_out=quiet:$(STUBS) \
		--descriptor_set_out=$(CONTRACT) --include_source_info $(PROTOS)
	$(PROTOC) --grpc_python_out=$(STUBS) --mypy_grpc_out=quiet:$(STUBS) \
		$(filter %_service.proto,$(PROTOS))

# Keeps the pinned versions, unless ARGS=--upgrade.
lock: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		$(addprefix --extra ,conformance edge parquet postgres redis s3) \
		--group dev --group lint pyproject.toml --output-file requirements.lock $(ARGS)

.venv/.run: pyproject.toml requirements.lock | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
	$(INSTALL) --editable .
	@touch $@

.venv/.dev: .venv/.run
	$(INSTALL) --editable '.[conformance,edge,parquet,postgres,redis,s3]' --group dev
	@touch $@

.venv/.lint: .venv/.dev
	$(INSTALL) --group lint
	@touch $@

.tools/peers/.synced: benchmarks/peers.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .tools/peers
	$(UV) pip sync --quiet --python .tools/peers $<
	@touch $@

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet 'uv>=0.14,<0.15'

include clients/clients.mk
include tests/frameworks/frameworks.mk
