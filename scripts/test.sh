#!/usr/bin/env bash
# Install, then run every check. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install.sh dev
.venv/bin/ruff check
.venv/bin/ruff format --check
export DENO_NO_UPDATE_CHECK=1
.venv/bin/deno lint --quiet
.venv/bin/deno check --quiet eval/rollouts/report/scripts
.venv/bin/deno fmt --quiet --check
.venv/bin/mypy
.venv/bin/lint-imports
OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile \
  --no-loadscope-reorder "$@"
