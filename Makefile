PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# transformers pins tokenizers 0.x, so 1.x lives beside the environment and is put on the path.
TOKENIZERS_1 := $(VENV)/tokenizers-1
# PyPI has no gensim for Python 3.14 or 3.15. conda-forge has one for 3.14.
GENSIM := $(VENV)/gensim
WITH_GENSIM := PYTHONPATH=$(abspath $(GENSIM))/lib/python3.14/site-packages
SAMPLE := src/lexpack/sample

.PHONY: demo reference test test-all lint test-tokenizers-1 bench

demo: $(VENV)/.installed
	$(BIN)/lexpack build $(SAMPLE)/headlines out/demo/data --lowercase --overwrite
	$(BIN)/lexpack show out/demo/data --limit 4
	$(BIN)/python examples/batches.py out/demo/data
	$(BIN)/lexpack train out/demo/data out/demo/model --overwrite
	$(BIN)/lexpack evaluate out/demo/model out/demo/data
	$(BIN)/lexpack predict out/demo/model $(SAMPLE)/new_headlines.txt | paste - $(SAMPLE)/new_headlines.txt

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -m "not slow" $(ARGS)

# Also the slow tests, and those that need gensim or an S3 server. It needs Python 3.14 and micromamba.
test-all: $(VENV)/.installed-dev $(GENSIM)
	$(WITH_GENSIM) .ci/with-s3 $(VENV)/seaweedfs $(BIN)/python -m pytest $(ARGS)

test-tokenizers-1: $(VENV)/.installed-dev $(TOKENIZERS_1)
	PYTHONPATH=$(TOKENIZERS_1) $(BIN)/python -m pytest tests/encoding/test_pretrained.py tests/encoding/test_subwords.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python docs/reference/generate.py --check

reference: $(VENV)/.installed-dev
	$(BIN)/python docs/reference/generate.py

# make bench DATA=folder [ARGS="--only build"]
bench: $(VENV)/.installed-bench $(TOKENIZERS_1) $(GENSIM)
	$(WITH_GENSIM) $(BIN)/python -m benchmarks $(DATA) --tokenizers $(TOKENIZERS_1) $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

$(GENSIM): | $(BIN)/pip
	micromamba create --quiet --yes --no-deps --prefix $(abspath $@) --channel conda-forge python=3.14 gensim

$(TOKENIZERS_1): | $(BIN)/pip
	$(BIN)/pip install --quiet --no-deps --target $@ "tokenizers>=1,<2"
