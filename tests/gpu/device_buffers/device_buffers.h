/* Puts the buffers of an unchanged MPI program on the stand-in's device, through MPI's profiling interface.
 *
 * The library gets each address with STAND_IN_ALIAS_BIT set, so it faults if it touches the buffer itself,
 * while the program goes on using the address without the bit. TEST_GPU_BUFFERS=some leaves a seeded half of
 * the buffers on the host.
 */
#pragma once

#include <mpi.h>

/* Both leave MPI_BOTTOM and MPI_IN_PLACE alone. The second gives the same answer whenever it sees an address.
 */
void *device_alias(const void *address);
void *place_buffer(const void *address);
