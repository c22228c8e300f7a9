/* Copies straight between the memory of two local processes, where the kernel allows it. */
#pragma once

#include "os/compiler.h"

/* Lets the local ranks find out whether they can reach this process's memory. */
void single_copy_offer(void);

/* What this process knows of its access to one local rank. It starts as zero. */
enum single_copy_state { SINGLE_COPY_UNTRIED, SINGLE_COPY_WORKS, SINGLE_COPY_REFUSED };

/* Stays SINGLE_COPY_UNTRIED until the rank has made its offer. */
enum single_copy_state single_copy_probe(int local_rank);

/* False if the kernel refused. */
bool single_copy(int local_rank, bool is_write, char *local, uint64_t remote, int64_t bytes);
