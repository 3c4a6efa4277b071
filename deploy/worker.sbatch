#!/bin/sh
# Lends one Slurm job to a scheduler that is up already:
#
#     sbatch worker.sbatch tls://HEAD:8786 ~/warpsweep/certificates
#
# A campaign with kind = "slurm" submits and renews its own jobs, and does not need this.
#SBATCH --job-name=warpsweep
#SBATCH --cpus-per-task=8
#SBATCH --mem=15G
#SBATCH --time=24:00:00

# Keep --memory a little under --mem, and --walltime a little under --time.
exec warpsweep cluster join "$1" --certificates "$2" --name "$(hostname)/$SLURM_JOB_ID" \
    --slots "$SLURM_CPUS_PER_TASK" --memory "14 GB" --walltime 23:58:00
