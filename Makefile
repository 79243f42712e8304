PYTHON ?= python3
PYTHON38 ?= python3.8
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
DEMO := .venvs/demo
TEST := .venvs/test
BENCH := .venvs/bench
OLD_TRANSFORMERS := .venvs/transformers-4
PARLAI := .venvs/parlai
GLUONNLP := .venvs/gluonnlp

.PHONY: demo test test-parlai test-gluonnlp bench format clean

demo: $(DEMO)/installed
	$(DEMO)/$(BIN)/hubconv publish nemo-bert example/tiny-bert --from examples/tiny-bert.nemo \
	    --reference examples/tiny-bert-outputs.safetensors --license cc0-1.0 --out build/demo --dry-run

test: $(TEST)/installed $(OLD_TRANSFORMERS)/installed
	$(TEST)/$(BIN)/ruff check .
	$(TEST)/$(BIN)/ruff format --check .
	$(TEST)/$(BIN)/mypy --platform linux
	$(TEST)/$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(TEST)/$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(TEST)/$(BIN)/lint-imports
	$(TEST)/$(BIN)/python -m compileall -q hubconv
	PYTHONUTF8=1 USE_TF=0 OLD_TRANSFORMERS=$(abspath $(OLD_TRANSFORMERS)) $(TEST)/$(BIN)/pytest -n 2

test-parlai: $(TEST)/installed $(PARLAI)/installed
	PARLAI_PYTHON=$(abspath $(PARLAI))/$(BIN)/python $(TEST)/$(BIN)/pytest tests/test_parlai_real.py

test-gluonnlp: $(TEST)/installed $(GLUONNLP)/installed
	GLUONNLP_PYTHON=$(abspath $(GLUONNLP))/$(BIN)/python $(TEST)/$(BIN)/pytest -n 2 tests/test_gluonnlp_real.py

bench: $(BENCH)/peer
	$(BENCH)/$(BIN)/python -m compileall -q hubconv
	$(BENCH)/$(BIN)/python -m benchmarks
	$(BENCH)/$(BIN)/python -m benchmarks render

format: $(TEST)/installed
	$(TEST)/$(BIN)/ruff check --fix .
	$(TEST)/$(BIN)/ruff format .

clean:
	rm -rf .venvs build dist

$(TEST)/installed: EXTRAS := [dev]
$(BENCH)/installed: EXTRAS := [tf]
$(DEMO)/installed $(TEST)/installed $(BENCH)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/$(BIN)/pip install --quiet --constraint constraints.txt --editable ".$(EXTRAS)"
	touch $@

# Only the benchmark needs CTranslate2. It also times an import of typer.
$(BENCH)/peer: $(BENCH)/installed
	$(BENCH)/$(BIN)/pip install --quiet --constraint constraints.txt ctranslate2==4.9.6 typer
	touch $@

# Releases must also load in transformers 4. The tests put this folder on the path of a process, ahead of version 5.
$(OLD_TRANSFORMERS)/installed: Makefile | $(TEST)/installed
	rm -rf $(@D)
	$(TEST)/$(BIN)/pip install --quiet --no-deps --target $(@D) transformers==4.57.6 tokenizers==0.22.2 \
	    huggingface_hub==0.36.2 requests==2.32.5 urllib3==2.5.0 certifi==2025.10.5 charset-normalizer==3.4.4
	touch $@

# The real ParlAI, and the real MXNet and GluonNLP, need an old Python.
$(PARLAI)/installed: tests/oracles/parlai-requirements.txt
	$(PYTHON38) -m venv --clear $(@D)
	$(@D)/$(BIN)/pip install --quiet --no-deps --requirement $<
	touch $@

$(GLUONNLP)/installed: tests/oracles/gluonnlp-requirements.txt
	$(PYTHON38) -m venv --clear $(@D)
	$(@D)/$(BIN)/pip install --quiet --requirement $<
	touch $@
