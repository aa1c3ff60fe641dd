PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Tests mostly wait for processes, so more of them run at once than there are cores.
JOBS ?= 3

# Users don't have these set. The first hides buffering faults and the second slows every start.
unexport PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE

# $(call need,PROGRAM...) stops with the names of those that are missing.
need = @missing=$$(for tool in $(1); do command -v $$tool >/dev/null || printf ' %s' $$tool; done); \
	[ -z "$$missing" ] || { echo "Please install:$$missing" >&2; exit 1; }

.PHONY: demo test test-all lint bench
.NOTPARALLEL:

demo: $(VENV)/.runtime node_modules/.installed
	$(BIN)/anybolt run examples/demo/topology.yaml

test: $(VENV)/.development node_modules/.installed
	$(call need,awk bash gawk jq logrotate mawk perl ps xz)
	npm test --silent
	$(BIN)/pytest -q -n $(JOBS)

# Adds the tests that run other people's clients and servers. They need Linux and root.
test-all: test $(VENV)/.servers
	$(call need,chromium gcc go ip java mvn nft openssl ruby unshare unzip)
	go -C clients/go test -race ./...
	$(BIN)/pytest -q -n $(JOBS) --dist loadfile -m external --timeout 600

lint: $(VENV)/.development $(VENV)/.servers node_modules/.installed
	$(call need,go gofmt)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint
	! git ls-files -z '*.go' | xargs -0 gofmt -l | grep .
	git ls-files '*go.mod' | xargs -n 1 dirname | xargs -I {} go -C {} vet ./...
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
