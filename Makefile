export PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
# Servers and engines are large, so they are kept outside the checkout.
export GANGRUN_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gangrun
# Without cached bytecode, every start of `launch` in the tests would compile it again.
unexport PYTHONDONTWRITEBYTECODE
# The tests' temporary files are kept only after a failure.
pytest = export TMPDIR=$$(mktemp -d /tmp/gr.XXXX) && $(BIN)/pytest $(1) && rm -rf $$TMPDIR
# CI leaves out those that are marked `long`.
ENGINE_TESTS ?= engines

.PHONY: demo test test-slow lint test-engines test-kubernetes test-gpu engines bench

demo: .venv/installed
	cd examples/rl && $(BIN)/launch run.yaml

test: lint
	-scripts/get-servers
	$(call pytest,--numprocesses 6 --dist worksteal)

test-slow: .venv/installed
	-scripts/get-servers
	$(call pytest,-m slow --numprocesses 3 --dist worksteal)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test-engines: .venv/installed engines
	-scripts/get-servers
	$(call pytest,-m "$(ENGINE_TESTS)" --numprocesses 2 --maxschedchunk 1)

test-kubernetes: .venv/installed
	-scripts/get-servers
	$(call pytest,-m kubernetes --numprocesses 2 --dist worksteal)

test-gpu: .venv/installed
	$(call pytest,-m gpu)

engines:
	for engine in sglang paddle paddle-ps etcd3 areal frameworks; do scripts/get-engine $$engine || exit; done
	for engine in vllm sglang-old sglang-new; do scripts/get-engine $$engine sglang || exit; done
	for engine in vllm-old vllm-new; do scripts/get-engine $$engine vllm sglang || exit; done
	for engine in ray-old deepspeed verl; do scripts/get-engine $$engine frameworks || exit; done
	test -d $(GANGRUN_CACHE)/viewers/usr || scripts/unpack-debs $(GANGRUN_CACHE)/viewers --reinstall \
		chromium chromium-common fonts-dejavu-core prometheus prometheus-node-exporter
	test -d $(GANGRUN_CACHE)/containers/usr || scripts/unpack-debs $(GANGRUN_CACHE)/containers \
		--reinstall docker.io containerd runc podman crun conmon
	-test -d $(GANGRUN_CACHE)/apptainer || \
		micromamba create -qy -p $(GANGRUN_CACHE)/apptainer -c conda-forge apptainer=1.4
	-for version in 3.10 3.13; do test -d $(GANGRUN_CACHE)/python$$version || \
		micromamba create -qy -p $(GANGRUN_CACHE)/python$$version -c conda-forge python=$$version; done

bench: .venv/installed
	scripts/get-servers
	scripts/get-peers
	for engine in sglang frameworks; do scripts/get-engine $$engine || exit; done
	$(BIN)/python benchmarks/run.py

.venv/installed: pyproject.toml
	scripts/make-venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]' torch==2.13.0
	touch $@
