#!/bin/bash
# A sweep on a Slurm allocation. From a checkout in which `make install` has run, on a file system that all nodes see:
#
#   sbatch cluster/slurm.sbatch msptl --source JAFFE --source CK+ --data target.csv --trials 200
#
# Submitting it again resumes the sweep. Where nodes have no internet, a --dry-run on the login node fetches weights.
#SBATCH --job-name=fer
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --time=04:00:00
#SBATCH --signal=B:TERM@60
set -euo pipefail

fer=$PWD/.venv/bin/fer
head=$(hostname --ip-address | cut -d' ' -f1)
port=$((20000 + SLURM_JOB_ID % 3000 * 3))  # other jobs may share the node
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN

trap '"$fer" cluster down' EXIT
"$fer" cluster up --host "$head" --cpus "$SLURM_CPUS_PER_TASK" \
    --port "$port" --dashboard-port $((port + 1)) --ui-port $((port + 2))

# Slurm ends a step's processes when its task ends, so each worker's task stays until the job does.
if ((SLURM_JOB_NUM_NODES > 1)); then
    others=$((SLURM_JOB_NUM_NODES - 1))
    srun --nodes="$others" --ntasks="$others" --cpus-per-task="$SLURM_CPUS_PER_TASK" --exclude="$SLURMD_NODENAME" \
        bash -c "'$fer' cluster join $head:$port --cpus $SLURM_CPUS_PER_TASK && sleep infinity" &
fi

"$fer" sweep "$@" --address "$head:$port" &
sweep=$!
trap 'kill "$sweep"; wait "$sweep"' TERM  # a minute before the time limit
wait "$sweep"
