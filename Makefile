PYTHON ?= python3
BIN := .venv/bin

LOWEST := .venv/lowest
PAGE := src/aamkit/labelling/page/jsconfig.json

.PHONY: demo test test-deep test-lowest lint lint-page

demo: .venv/.run
	$(BIN)/aamkit demo --force

# A file's tests stay together, since they share trained models. The workers fill the cores, so BLAS gets no threads.
test: .venv/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-deep: .venv/.deep
	$(BIN)/pytest -m deep

# The demo and the readers of images and video, on the oldest versions that pyproject.toml allows.
test-lowest: .venv/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --refresh-package aamkit '.[dicom,heic]'
	$(BIN)/uv pip install --quiet --python $(LOWEST) hypothesis pytest
	$(LOWEST)/bin/aamkit demo --output $(LOWEST)/demo
	$(LOWEST)/bin/pytest --quiet tests/io/test_dicom.py tests/io/test_images.py tests/io/test_video.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-page:
	npx --yes --package typescript@5 tsc --project $(PAGE)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.venv/.deep: .venv/.dev
	$(BIN)/pip install --quiet --editable '.[deep]'
	touch $@
