PYTHON ?= python$(shell cat .python-version)
export PYTHON
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test system-test lint wheel-test gpu-test settings constraints

demo: $(INSTALLED)
	@test -f demo/params.yaml || $(BIN)/fairsid init demo --sample
	@$(BIN)/fairsid run -C demo
	@echo
	@echo "A shopper of the generated sample shop:"
	@$(BIN)/fairsid recommend -C demo --user U0007
	@echo
	@echo "To serve it:  $(BIN)/fairsid serve -C demo"
	@echo "Then ask:     curl localhost:3000/recommend -H 'content-type: application/json' -d '{\"user_id\": \"U0007\"}'"
	@echo "Full report:  $(BIN)/fairsid report -C demo"

# Two processes of one thread each: the tests' models are too small to keep two threads busy.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder -m "not slow"

# Real servers, crashes and a Bento in an environment of its own. Some need what .ci/run installs.
system-test: $(INSTALLED)
	scripts/install .venv --editable '.[servers]'
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=loadfile -m slow
	$(BIN)/pytest tests/system

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

wheel-test: $(INSTALLED)
	rm -rf dist
	$(BIN)/python -m build
	.ci/try-install dist/*.whl

# GPU_PYTHON: an interpreter that already has what `fairsid.fit` imports.
gpu-test: $(if $(GPU_PYTHON),,$(INSTALLED))
	PYTHONPATH=src:$$PYTHONPATH $(or $(GPU_PYTHON),$(BIN)/python) benchmarks/gpu.py

settings: $(INSTALLED)
	$(BIN)/python scripts/write_settings.py .

# It keeps the pins that still fit. Each CUDA build of torch names its own libraries, so they go.
constraints:
	$(BIN)/uv pip compile --quiet --universal --all-extras --no-annotate \
		--custom-compile-command 'make constraints' pyproject.toml --output-file constraints.txt
	grep -Ev '^(cuda-|nvidia-(cu|nccl|nv)|triton=)' constraints.txt > constraints.new
	mv constraints.new constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	scripts/install .venv --editable '.[dev]'
	touch $@
