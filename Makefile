PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Tests mostly wait for processes, so more of them run at once than there are cores.
JOBS ?= 4

# Users don't have these set. The first hides buffering faults and the second slows every start.
unexport PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE

# $(call need,PROGRAM...) stops with the names of those that are missing.
need = @missing=$$(for tool in $(1); do command -v $$tool >/dev/null || printf ' %s' $$tool; done); \
	[ -z "$$missing" ] || { echo "Please install:$$missing" >&2; exit 1; }

.PHONY: demo test test-all test-node test-go external-tools bench
.PHONY: lint lint-python lint-node lint-go lint-shell

demo: $(VENV)/.runtime node_modules/.installed
	$(BIN)/anybolt run examples/demo/topology.yaml

# tests/conftest.py groups the tests and sets their order.
test: test-node $(VENV)/.development
	$(call need,awk bash gawk jq logrotate mawk perl ps xz)
	$(BIN)/pytest -q -n $(JOBS) --dist loadgroup --no-loadscope-reorder $(SELECTION)

# Adds the tests that run other people's clients and servers. They need Linux and root. They join
# the session of `test`, so that those which wait overlap those which compute.
test-all: test
ifneq ($(filter test-all,$(MAKECMDGOALS)),)
SELECTION := -m ''
test: external-tools test-go $(VENV)/.servers
endif

external-tools:
	$(call need,chromium gcc go ip java mvn nft openssl prometheus promtool ruby systemd-analyze unshare unzip)

test-node: node_modules/.installed
	npm test --silent

test-go:
	$(call need,gcc go)
	go -C clients/go test -race ./...

lint: lint-python lint-node lint-go lint-shell

lint-python: $(VENV)/.servers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-node: node_modules/.installed
	npm run --silent lint

lint-go:
	$(call need,go gofmt)
	! git ls-files -z '*.go' | xargs -0 gofmt -l | grep .
	git ls-files '*go.mod' | xargs -n 1 dirname | xargs -I {} go -C {} vet ./...

lint-shell: $(VENV)/.development
	git ls-files -z '*.sh' .ci/run | xargs -0 $(BIN)/shellcheck --external-sources

# `make bench ONLY="wordcount latency"` runs some sections. docs/performance.md lists them.
bench: $(VENV)/.development node_modules/.installed
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(ONLY)

$(VENV)/.runtime: pyproject.toml
	$(call need,$(PYTHON))
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Please install Python 3.11 or later, or name one: make PYTHON=python3.13")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.development: $(VENV)/.runtime
	$(BIN)/pip install --quiet --editable '.[kafka,postgres,ui]' --group test --group lint
	touch $@

$(VENV)/.servers: $(VENV)/.development
	$(BIN)/pip install --quiet --editable '.[ray]' --group external
	touch $@

node_modules/.installed: package-lock.json
	$(call need,node npm)
	npm ci --silent --no-audit --no-fund
	touch $@
