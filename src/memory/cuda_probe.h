/* Whether this host has a driver that Dunlin can use, found out without starting CUDA. */
#pragma once

#include <stdbool.h>

enum cuda_fitness { CUDA_IS_FIT, CUDA_IS_STUB, CUDA_IS_TOO_OLD };

/* Judges a libcuda.so.1 from dlopen. The version is 1000 times the major number plus 10 times the minor. */
enum cuda_fitness cuda_judge(void *library, int *version);

/* True if a fit driver is loaded or can be. One that was not loaded is unloaded again. Needs no lock. */
bool cuda_is_available(void);
