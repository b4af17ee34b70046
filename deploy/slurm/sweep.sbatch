#!/bin/bash
# The driver as a job of its own, for sites that allow no long process on a login node. With the environment active:
#
#   sbatch sweep.sbatch SPEC CUBE cluster.toml
#
# It submits the workers' jobs. If it is pre-empted or runs out of time, submit it again: it goes on from there.
#SBATCH --job-name=demsweep-driver
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=24:00:00
#SBATCH --requeue

exec demsweep run "${1:?give a spec}" -o "${2:?give a cube}" --cluster "${3:?give a cluster file}" \
    --worker-timeout 86400 --no-prefect
