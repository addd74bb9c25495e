PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint bench

demo: .venv/.base
	@test -f demo/korbench.yaml || $(BIN)/korbench init demo --demo
	$(BIN)/korbench run --project demo
	@echo
	@echo "Open the UI:          $(BIN)/korbench ui --project demo"
	@echo "Query the database:   $(BIN)/korbench sql --project demo 'FROM leaderboard'   (or open demo/korbench.duckdb)"
	@echo "Write a report:       $(BIN)/korbench report --project demo"
	@echo "Run real benchmarks:  $(BIN)/korbench init my-lab && $(BIN)/korbench run --project my-lab"

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(TESTS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Run it on an idle machine. docs/performance.md has the method.
bench: .venv/.dev
	@status=0; for script in speed versus_vllm eval_overhead api_concurrency maths_scoring overlap platform_overhead growth; do \
		$(BIN)/python benchmarks/$$script.py || status=1; \
	done; exit $$status

# torch goes first, so that nothing else gets to choose its build.
.venv/.base: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) torch==2.13.0
	$(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.base
	$(INSTALL) --editable '.[dev]'
	touch $@
