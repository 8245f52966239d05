#!/usr/bin/env bash
# From a fresh clone to a trained progress judge, its scorecard and an audit, on the simulated sample.
# Arguments go to train/prm.py.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install.sh

run="runs/quickstart"
number=1
while [ -e "$run" ]; do
  number=$((number + 1))
  run="runs/quickstart-$number"
done
.venv/bin/python train/prm.py --config recipes/prm/quickstart.yaml --output_dir "$run" "$@"

echo -e "\nAuditing the sample's policies, on the episodes that the judge has not seen."
.venv/bin/python eval/audit.py sample --judge "$run" --held_out --output_dir "$run/audit"

cat <<NEXT

That judge was trained briefly, on simulated episodes. Next, after \`source .venv/bin/activate\`:

  See what your own recordings hold     python data_prep/check.py YOUR_FOLDER
  Train a judge on them                 accelerate launch train/prm.py --data YOUR_FOLDER
  Score this judge on other episodes    python eval/checkpoint.py $run --data YOUR_FOLDER
  Rank your policies by their rollouts  python eval/audit.py YOUR_ROLLOUTS --judge YOUR_JUDGE
  Use it from Python                    densejudge.load_judge("$run").progress(episode)

The manual starts at docs/data.md. Open the report in a browser:

  $run/audit/report.html
NEXT
