#!/usr/bin/env bash
# Run pytest with every direct dependency at the lowest version that pyproject.toml admits.
# Arguments go to pytest. FLOORS_VENV names the folder of the separate environment.
set -euo pipefail
cd "$(dirname "$0")/.."

venv="${FLOORS_VENV:-.venv-floors}"
[ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"

# A copy of what was last installed from, so that a second run needs no network.
installed="$venv/installed.toml"
if ! cmp -s pyproject.toml "$installed"; then
  echo "Installing the lowest versions into $venv."
  # Exact versions, so that a floor which cannot be installed is an error and is not passed over.
  "$venv/bin/python" - > "$venv/floors.txt" <<'PYTHON'
import re
import tomllib

with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
unpinned = ("dev", "vllm")  # TRL chooses vLLM's version
extras = [listed for name, listed in project["optional-dependencies"].items() if name not in unpinned]
for requirement in sum(extras, project["dependencies"]):
    floor = re.match(r"([\w.-]+)>=([\w.]+)", requirement)
    if floor is None:
        raise SystemExit(f"pyproject.toml: {requirement} has no floor. Write it as name>=version.")
    print(f"{floor[1]}=={floor[2]}")
PYTHON
  "$venv/bin/python" -m pip install --quiet --constraint "$venv/floors.txt" --editable ".[dev]"
  cp pyproject.toml "$installed"
fi

# With PYTHONPATH, the processes that tests start use this checkout, whichever made the environment.
PYTHONPATH="$PWD" OMP_NUM_THREADS=1 "$venv/bin/python" -m pytest "$@"
