#!/bin/sh
# A run in shards, as a Slurm array job. Submit it from a folder that every node can see. Its arguments go to `caliper run`,
# and paths among them must be absolute, since each shard works in a folder of its own:
#
#   job=$(sbatch --parsable slurm-array.sh "$PWD/skills" --control --k 20)
#   sbatch --dependency "afterany:$job" --wrap "caliper merge results-$job/*/shard.json --output run.json"
#
# The merge fails by itself if a shard is missing or unfinished.
# For another number of shards, pass `--array 1-N` to sbatch.
#SBATCH --job-name skill-eval
#SBATCH --array 1-4
#SBATCH --requeue
#SBATCH --open-mode append
set -eu

# caliper saves its runs in the nearest `.caliper`, so a shard that is requeued finds what it has already paid for.
mkdir -p "results-$SLURM_ARRAY_JOB_ID/$SLURM_ARRAY_TASK_ID/.caliper"
cd "results-$SLURM_ARRAY_JOB_ID/$SLURM_ARRAY_TASK_ID"
exec caliper run "$@" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" --resume --output shard.json
