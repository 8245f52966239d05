#!/usr/bin/env bash
# From a fresh clone to a trained progress judge, its scorecard and an audit, on the simulated sample.
# Arguments go to `densejudge train prm`.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install.sh

run="runs/quickstart"
number=1
while [ -e "$run" ]; do
  number=$((number + 1))
  run="runs/quickstart-$number"
done
.venv/bin/densejudge train prm --config quickstart --output_dir "$run" "$@"

echo -e "\nAuditing the sample's policies, on the episodes that the judge has not seen."
.venv/bin/densejudge eval audit sample --judge "$run" --held_out --output_dir "$run/audit"

cat <<NEXT

That judge was trained briefly, on simulated episodes. Next, after \`source .venv/bin/activate\`:

  See what your own recordings hold     densejudge data check YOUR_FOLDER
  Train a judge on them                 densejudge train prm --data YOUR_FOLDER
  Score this judge on other episodes    densejudge eval checkpoint $run --data YOUR_FOLDER
  Rank your policies by their rollouts  densejudge eval audit YOUR_ROLLOUTS --judge YOUR_JUDGE
  Use it from Python                    densejudge.load_judge("$run").progress(episode)

The manual starts at docs/walkthrough.md. Open the report in a browser:

  $run/audit/report.html
NEXT
