PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo images manifests test test-node test-gpu lint bench

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/firstdone demo

images:
	deploy/images build

# After a change to the chart, the dashboard or the alerts. Needs kubectl.
manifests: setup
	$(BIN)/python -m deploy.generate
	deploy/render

# The control-plane tests mostly wait, so two workers nearly halve the time. They come first, in the order of
# the folders: by default the files with the fewest tests, which are the slowest, would leave one worker idle at the end.
test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-node: setup
	tests/node/run

test-gpu:
	tests/gpu/run

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m tests.bench.speed
