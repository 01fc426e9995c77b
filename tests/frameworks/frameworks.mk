# The frameworks pin old versions of much else, so they get an environment of their own.
FRAMEWORKS := .tools/frameworks
FRAMEWORK_PINS := tests/frameworks/requirements.txt

.PHONY: test-frameworks bench-frameworks lock-frameworks note-frameworks

test-frameworks: $(FRAMEWORKS)/.synced
	$(UV) pip check --quiet --python $(FRAMEWORKS)
	$(FRAMEWORKS)/bin/python -c 'import importlib.util as u; \
		assert all(map(u.find_spec, ["crewai", "langgraph", "mcp", "strands"]))'
	$(FRAMEWORKS)/bin/pytest --confcutdir tests/frameworks tests/frameworks $(ARGS)
	$(FRAMEWORKS)/bin/mypy --cache-dir $(FRAMEWORKS)/mypy \
		$(shell find clients/python/memoryd/frameworks benchmarks/frameworks -name '*.py')

bench-frameworks: $(FRAMEWORKS)/.synced
	$(FRAMEWORKS)/bin/python -m benchmarks.frameworks $(ARGS)

# Keeps the pinned versions, unless ARGS=--upgrade.
lock-frameworks: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		$(addprefix --extra ,conformance crewai langgraph mcp strands) --group dev \
		pyproject.toml tests/frameworks/requirements.in --output-file $(FRAMEWORK_PINS) $(ARGS)

lint: note-frameworks

note-frameworks:
	@echo "mypy skips memoryd.frameworks here; 'make test-frameworks' checks it."

$(FRAMEWORKS)/.synced: pyproject.toml $(FRAMEWORK_PINS) | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(FRAMEWORKS)
	$(UV) pip install --quiet --python $(FRAMEWORKS) --requirements $(FRAMEWORK_PINS) \
		--editable '.[crewai,langgraph,mcp,strands]'
	@touch $@
