/* The first mpiexec's side of a rendezvous. */
#pragma once

#include "mpiexec/allocation/rendezvous.h"

/* `id` is the one that this process sends if it reaches itself. False if the port is taken. */
bool rendezvous_server_open(const struct rendezvous *rendezvous, const char *id, const char *own_name);

/* Call it before each turn of the loop. It quits if the guests do not agree. */
void rendezvous_server_progress(void);

/* Whether any mpiexec has come, which shows that the address leads here. */
bool rendezvous_server_was_reached(void);

/* Those that have yet to come, as in "index 2, 5", from malloc. NULL if none. */
char *rendezvous_server_missing(void);

/* Once none is missing. */
void rendezvous_server_allocate(struct allocation *allocation);
