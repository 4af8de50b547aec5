.DEFAULT_GOAL := help
.PHONY: help setup build demo test test-long coverage lint format
.NOTPARALLEL:

PYTHON := .deps/venv/bin/python
# The path reaches the script as an environment variable, so it may hold any character.
export DEMO_MODEL := $(if $(findstring command,$(origin MODEL)),$(value MODEL))
unexport MODEL
export COVERAGE_BASE := $(if $(findstring command,$(origin BASE)),$(value BASE))

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' Makefile

setup: ## Install whatever the build and the tests lack
	@scripts/setup test

build: ## Build the command, build/bin/ferrule, and the C library
	@scripts/setup build
	@scripts/build ferrule ferrule_shared

demo: build ## Compile, verify and time a digit classifier, or MODEL=path/to/model.onnx
	@scripts/demo "$$DEMO_MODEL"

test: setup ## Run the C++ and Python tests
	@scripts/build all
	ctest --test-dir build --output-on-failure --no-tests=error --parallel $$(nproc)
	$(PYTHON) -m pytest -q

test-long: ## Run trained models, sanitizers and fuzzers (installs PyTorch and TensorFlow, downloads models)
	@scripts/setup long
	@scripts/build all
	$(PYTHON) -m pytest tests/long
	@scripts/sanitize
	@scripts/sanitize-threads
	@scripts/fuzz

coverage: ## Measure the line coverage of host code, and of the lines changed since BASE=commit (main)
	@scripts/coverage "$$COVERAGE_BASE"

lint: ## Check formatting, layering, clang-tidy, ruff and mypy
	@scripts/lint

format: ## Format the C++ and Python sources in place
	@scripts/lint --format
