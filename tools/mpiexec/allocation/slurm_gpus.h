/* Divides a host's GPUs among its ranks as the job's options ask, which srun would do for its own tasks. */
#pragma once

#include "mpiexec/common/support.h"

/* The number in a request such as "2" or "a100:2", or 0 for NULL. */
int slurm_gpus_count(const char *request);

/* What follows "gpu" and its separator in a list such as "cpu=4,gres/gpu:a100=2". NULL for none or NULL. */
const char *slurm_gpus_in_resources(const char *resources);

/* Adds CUDA_VISIBLE_DEVICES and its kin for the rank in this slot, if the job binds GPUs to tasks. */
void slurm_gpus_bind(struct words *variables, int slot);
