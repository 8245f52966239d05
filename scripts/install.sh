#!/usr/bin/env bash
# Make .venv and install the checkout into it. The argument, if any, names extras: `dev`, `sim`.
set -euo pipefail
cd "$(dirname "$0")/.."

python="${PYTHON:-python3}"
if [ ! -x .venv/bin/pip ]; then
  if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "error: densejudge needs Python 3.11 or newer. Name one as PYTHON=python3.12." >&2
    exit 1
  fi
  "$python" -m venv .venv
fi

# A copy of what was last installed from, so that a second run needs no network.
installed=".venv/installed-${1:-base}.toml"
if ! cmp -s pyproject.toml "$installed"; then
  echo "Installing into .venv. The first time, PyTorch makes this take a few minutes."
  .venv/bin/python -m pip install --quiet --editable ".${1:+[$1]}"
  cp pyproject.toml "$installed"
fi
