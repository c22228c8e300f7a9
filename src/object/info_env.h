/* MPI_INFO_ENV and MPI_Info_create_env: how the process was started. */
#pragma once

#include "object/info.h"

/* Makes MPI_INFO_ENV, with what is known before the process has joined its job. */
int environment_prepare(void);

/* Adds the size of the job, and what its launcher was asked for. */
int environment_add_job(void);

/* MPI_Info_create_env. */
int environment_create_info(int count, char **arguments, struct info **info);
