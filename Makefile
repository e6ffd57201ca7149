# With no DATA, the targets work on a small synthetic data set.
OUT ?= out
DATA ?= $(OUT)/synthetic
ifeq ($(DATA),$(OUT)/synthetic)
RECIPE ?= demo
SEASON ?= S3
WITH_DETECTIONS ?= 1
endif
RECIPE ?= default
SEASON ?=
LOCATIONS ?=
PRECISION ?= auto
TIME_LIMIT ?= 8h
ENGINE ?= auto
GPU ?=
MAX_SIZE ?=
OPTIONS ?=
PYTHON_VERSION := $(shell cat .python-version)
# The interpreter of a new virtual environment: a version for uv to find or download, or a path.
PYTHON := $(PYTHON_VERSION)
VENV := .venv

# make's functions split their arguments at spaces, so none is given a path that still has any.
nothing :=
space := $(nothing) $(nothing)
comma := ,
dashed = $(subst $(comma),-,$(subst $(space),-,$(1)))
without_suffix = $(subst <space>,$(space),$(basename $(subst $(space),<space>,$(1))))
HELD := $(call dashed,$(strip $(SEASON) $(LOCATIONS)))
HOME_OF_DATA := $(OUT)/$(notdir $(patsubst %-,%,$(patsubst %/,%,$(call dashed,$(DATA)))))-runs
NAME := $(basename $(notdir $(call dashed,$(RECIPE))))$(if $(HELD),-without-$(HELD))
RUN ?= $(HOME_OF_DATA)/$(NAME)
ZIP ?= $(RUN).zip
HOLDOUT := $(HOME_OF_DATA)/holdout-$(HELD)
SMOKE := $(call without_suffix,$(ZIP))-smoke

BIN := $(VENV)/bin
TRAPLINE := $(BIN)/trapline
INSTALLED := $(VENV)/installed
FOR_TESTS := $(VENV)/installed-for-tests
HOLD := --holdout-season "$(SEASON)" --holdout-locations "$(LOCATIONS)"
LIMITS := --time-limit $(TIME_LIMIT) $(if $(MAX_SIZE),--max-size $(MAX_SIZE))
PACKING := --precision $(PRECISION) $(LIMITS)
IMAGE_KIND := --engine $(ENGINE) $(if $(GPU),--gpu)

# Use the uv on PATH, unless it is inside VENV, which may be replaced.
SYSTEM_UV := $(shell uv --version >/dev/null 2>&1 && command -v uv | grep -vF "$(CURDIR)/$(BIN)/")
LOCAL_UV := $(if $(SYSTEM_UV),,.uv/bin/uv)
UV := $(or $(LOCAL_UV),uv)
UV_INSTALL := $(UV) pip install --quiet --compile-bytecode

# Recreate a virtual environment that has another Python version, or whose interpreter is gone.
ifeq ($(filter $(PYTHON_VERSION).%,$(shell $(BIN)/python --version 2>/dev/null)),)
.PHONY: $(VENV)/pyvenv.cfg
endif

.PHONY: help install demo data train pack holdout smoke score ensemble image test lint \
	bench finder check-ports requirements

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-13s %s\n", $$1, $$2 }' Makefile
	@echo "Variables: DATA RECIPE SEASON LOCATIONS OPTIONS PRECISION TIME_LIMIT ENGINE GPU MAX_SIZE FULL_SIZE WITH_DETECTIONS OUT RUN ZIP"

# Any Python with pip or ensurepip can install uv. It runs outside the repository, because pyenv's
# shims fail beside a .python-version that pyenv has not installed.
.uv/bin/uv:
	@echo "Installing uv into .uv"
	@cd / && target="$(CURDIR)/.uv" && options="--quiet --disable-pip-version-check --only-binary :all:" && \
	for python in python3 python python$(PYTHON_VERSION) "$(PYTHON)"; do \
		if "$$python" -m pip --version >/dev/null 2>&1; then \
			exec "$$python" -m pip install $$options --upgrade --target "$$target" uv; \
		elif "$$python" -m venv --clear "$$target" >/dev/null 2>&1; then \
			exec "$$target/bin/python" -m pip install $$options uv; \
		fi; \
	done; \
	echo "Found neither uv nor a Python with pip or ensurepip. Install uv" \
		"(https://docs.astral.sh/uv/), or on Debian and Ubuntu: apt install python3-venv" >&2; \
	exit 1

$(VENV)/pyvenv.cfg: | $(LOCAL_UV)
	UV_VENV_CLEAR=1 $(UV) venv --quiet --python "$(PYTHON)" $(VENV)

$(INSTALLED): $(VENV)/pyvenv.cfg pyproject.toml requirements-trapline.txt | $(LOCAL_UV)
	$(UV_INSTALL) --python $(BIN)/python -r requirements-trapline.txt -e .
	touch $@

$(FOR_TESTS): $(INSTALLED) requirements-dev.txt | $(LOCAL_UV)
	$(UV_INSTALL) --python $(BIN)/python -r requirements-dev.txt
	touch $@

install: $(INSTALLED) ## Install trapline into .venv

demo: score ## Install, then train, pack, smoke and score

data: $(INSTALLED)
ifeq ($(DATA),$(OUT)/synthetic)
	$(TRAPLINE) demo --data-only --out "$(OUT)"
endif

train: data ## Train RECIPE on DATA, holding out SEASON or LOCATIONS; repeat to resume
	$(TRAPLINE) train "$(DATA)" --out "$(RUN)" --recipe "$(RECIPE)" $(HOLD) $(OPTIONS)

# A RUN that is named on the command line is packed as it is.
pack: $(INSTALLED) $(if $(filter file,$(origin RUN)),train) ## Pack the run into a submission zip, training it first if need be
	@$(TRAPLINE) pack "$(RUN)" --out "$(ZIP)" $(PACKING)

holdout: data ## Turn SEASON or LOCATIONS into a server-style folder
	$(if $(HELD),,$(error Name what to hold out with SEASON= or LOCATIONS=))
	$(TRAPLINE) holdout "$(DATA)" --season "$(SEASON)" --locations "$(LOCATIONS)" --out "$(HOLDOUT)" \
		$(if $(WITH_DETECTIONS),--with-detections)

# A zip that is named on the command line may be anyone's, and is never packed over.
smoke: holdout $(if $(filter file,$(origin ZIP)),pack) ## Run the zip as the scoring server would
	$(TRAPLINE) smoke "$(ZIP)" --data "$(HOLDOUT)/data" --out "$(SMOKE)" $(LIMITS) $(IMAGE_KIND) \
		$(if $(FULL_SIZE),--full-size $(FULL_SIZE))

# `make smoke` projects the time for a competition's test set. To score, only the holdout must fit.
score: FULL_SIZE ?= data
score: smoke ## Score what the zip wrote, and write a report
	$(TRAPLINE) score "$(SMOKE)/submission.csv" "$(HOLDOUT)/test_labels.csv" \
		$(if $(filter file,$(origin ZIP)),--run "$(RUN)") --report "$(SMOKE)/report.html"

ensemble: data ## Train and pack the Hakuna Ma-data winners' ensemble
	$(TRAPLINE) ensemble "$(DATA)" --out "$(HOME_OF_DATA)/winners$(if $(HELD),-without-$(HELD))" $(HOLD) $(PACKING) $(OPTIONS)

image: $(INSTALLED) ## Build the runtime image; GPU=1 adds CUDA
	$(TRAPLINE) image $(IMAGE_KIND)

test: $(FOR_TESTS) ## Run the tests
	$(BIN)/pytest

lint: $(FOR_TESTS) ## Run ruff, mypy (also as on Windows) and the import rules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports

bench: $(FOR_TESTS) ## Time trapline beside the baselines, on the photos in TRAPLINE_SAMPLES
	$(BIN)/python -m benchmarks --out "$(OUT)/bench" $(OPTIONS)

finder: $(INSTALLED) ## Refit the built-in animal finder, to the boxes in TRAPLINE_SAMPLES
	$(BIN)/python -m trapline_train.finder.samples

check-ports: $(INSTALLED) | $(LOCAL_UV) ## Compare every backbone with its PyTorch source; installs torch apart
	UV_VENV_CLEAR=1 $(UV) venv --quiet --python "$(PYTHON)" .venv-torch
	$(UV) pip install --quiet --python .venv-torch/bin/python torch torchvision timm transformers
	.venv-torch/bin/python tests/ports/reference.py "$(OUT)/ports"
	$(BIN)/python tests/ports/compare.py "$(OUT)/ports"

# requirements-dev.txt is the full resolution. The other two are subsets of it, so all three agree.
COMPILE := $(UV) pip compile --quiet --universal --python-version $(PYTHON_VERSION) --no-annotate \
	--custom-compile-command "make requirements"
requirements: | $(LOCAL_UV) ## Pin the newest releases that pyproject.toml allows
	$(COMPILE) --upgrade pyproject.toml --all-extras --group dev --group image -o requirements-dev.txt
	$(COMPILE) -c requirements-dev.txt pyproject.toml -o requirements-trapline.txt
	$(COMPILE) -c requirements-dev.txt --group image -o requirements.txt
