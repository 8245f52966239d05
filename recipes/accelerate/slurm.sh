#!/usr/bin/env bash
# Run a densejudge command on every GPU of a Slurm job, from an activated environment:
#
#   sbatch --nodes 2 --gpus-per-node 8 recipes/accelerate/slurm.sh recipes/accelerate/zero3.yaml \
#       train.prm --config qwen3_vl_8b --data FOLDER --output_dir runs/mine \
#       --resume_from_checkpoint latest
#
# With `latest`, a job that is requeued goes on from its last checkpoint.
#SBATCH --job-name=densejudge
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

usage="give a launch config, a command such as train.prm or eval.audit, and its flags"
config="${1:?$usage}" command="${2:?$usage}"
shift 2

per_node="${SLURM_GPUS_ON_NODE:?ask for GPUs with --gpus-per-node}"
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")

# Only srun knows a node's rank, so a shell on that node fills it in.
srun --kill-on-bad-exit bash -c 'exec accelerate launch --machine_rank "$SLURM_NODEID" "$@"' _ \
  --config_file "$config" \
  --num_machines "${#nodes[@]}" \
  --num_processes "$((${#nodes[@]} * per_node))" \
  --main_process_ip "${nodes[0]}" \
  --main_process_port "${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}" \
  --module "densejudge.$command" "$@"
