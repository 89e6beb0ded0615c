PYTHON ?= python3
BIN := .venv/bin
CHECK_PYTHON := import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit( \
	"$(PYTHON) is Python %d.%d, and 3.11 to 3.13 is needed: set PYTHON=python3.12" % sys.version_info[:2])
RUN := $(BIN)/python -m mfp_exp.run
SWEEP := $(RUN) -m hydra/launcher=joblib $(if $(SEEDS),'seed=range($(SEEDS))')
PAPER := table2,figure2,figure3,figure4,figure5,figure6,figure7,missing_rate

.PHONY: help install run test test-lowest lint paper-figures leaderboard tables imputation links bench bench-tasks bench-scale bench-impute bench-links gpu

help: ## List the targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / {printf "%-14s %s\n", $$1, $$2}' Makefile

install: .venv/installed ## Make .venv and install into it

# Over a .venv of another Python version, venv would keep the old interpreter, so that one is cleared.
.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c '$(CHECK_PYTHON)'
	$(PYTHON) -m venv $$(test "$$($(BIN)/python -V 2>&1)" = "$$($(PYTHON) -V)" || echo --clear) .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

run: install ## Run MFP on the built-in graph. ARGS adds settings
	$(RUN) method=mfp dataset=synthetic $(ARGS)

test: install ## Run the tests. Those on real data need MFP_DATA_DIR
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-lowest: .venv-lowest/installed ## Test the lowest allowed versions. KEEP=torch spares that one
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest $(or $(ARGS),--numprocesses auto --maxprocesses 4 --dist worksteal)

# Each `name>=floor` of pyproject.toml becomes `name==floor`. KEEP takes its pin from constraints.txt.
.venv-lowest/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear .venv-lowest
	sed -nE 's/.*"([a-z][a-z0-9-]*)>=([0-9.]+).*/\1==\2/p' pyproject.toml \
		| grep -v '^$(KEEP)==' > .venv-lowest/floors.txt
	sed -n '/^$(KEEP)==/p' constraints.txt >> .venv-lowest/floors.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/floors.txt --editable '.[dev]'
	touch $@

lint: install ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

paper-figures: install ## Table 2 and Figures 2 to 7, into outputs/paper. SEEDS=n shortens it
	$(SWEEP) experiment=$(PAPER) $(ARGS)

leaderboard: install ## MFP+ and its peers, into outputs/leaderboard
	$(SWEEP) experiment=leaderboard,ablation,heterophily $(ARGS)

tables: install ## The default recipe and its peers on real tables, into outputs/tables
	$(SWEEP) experiment=tables $(ARGS)

imputation: install ## The imputer and its peers on real tables, into outputs/imputation
	$(SWEEP) experiment=imputation $(ARGS)

links: install ## Link prediction and its peers, into outputs/links
	$(SWEEP) experiment=links $(ARGS)

# These time the CPU, even on a machine with a GPU.
bench bench-tasks bench-scale bench-impute bench-links: export CUDA_VISIBLE_DEVICES =

bench: install ## Time everything beside plain PyG. ARGS names sections
	$(BIN)/python -m scripts.bench $(ARGS)

bench-tasks: install ## Time every task on a small and a large table
	$(BIN)/python -m scripts.bench_tasks $(ARGS)

bench-scale: install ## Time a million-row table and a graph of ogbn-products' size
	$(BIN)/python -m scripts.bench_scale $(ARGS)

bench-impute: install ## Time the imputer beside a forest, and on long and wide tables
	$(BIN)/python -m scripts.bench_impute $(ARGS)

bench-links: install ## Time a link job beside plain PyG, and on a million nodes
	$(BIN)/python -m scripts.bench_links $(ARGS)

gpu: install ## Run every GPU check and timing
	$(BIN)/python -c "import torch; torch.zeros(1, device='cuda')"
	MFP_KERNEL=csr $(BIN)/pytest -k cuda
	MFP_KERNEL=triton $(MAKE) test
	$(BIN)/python -m scripts.bench_gpu
