#!/usr/bin/env bash
# The first ten minutes on a GPU. It needs no network. Arguments go to gpu_check.py: see --help.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"

python="$root/.venv/bin/python"
[[ -x "$python" ]] || python=python3
HF_HUB_OFFLINE=1 exec "$python" "$root/scripts/gpu_check.py" "$@"
