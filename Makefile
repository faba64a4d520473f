# Every target installs what it needs into .venv/ and .tools/. Paths stay relative, so the checkout's may hold spaces.
PYTHON ?= python3
SCENARIO ?= wedged-uvm
NODES ?=
JOBS ?= 2
ARGS ?=

VENV := .venv/.installed
LAB := PYTHONPATH=tests .venv/bin/python -m lab

.PHONY: help demo test lint lab-up lab-down tools

help:
	@echo "make demo       clean up a wedged cluster in the lab, and show before and after"
	@echo "make test       run the tests (ARGS='-k name' picks some)"
	@echo "make lint       run ruff, mypy and ansible-lint"
	@echo "make lab-up     leave a lab running (SCENARIO=$(SCENARIO) NODES=n)"
	@echo "make lab-down   end it"

$(VENV): requirements-dev.txt
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --disable-pip-version-check -r requirements-dev.txt
	touch $@

tools: $(VENV)
	@.venv/bin/python -I tests/lab/tools.py

demo: $(VENV)
	@$(LAB) demo

test: tools
	.venv/bin/python -m pytest -p lab.no_skips -n $(JOBS) $(ARGS)

lint: $(VENV)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	PATH="$$PWD/.venv/bin:$$PATH" ansible-lint --offline --profile production --exclude tests/lab/chart .venv .tools .lab

lab-up: $(VENV)
	@$(LAB) up --scenario $(SCENARIO) $(if $(NODES),--nodes $(NODES))

lab-down: $(VENV)
	@$(LAB) down
