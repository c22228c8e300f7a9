/* What the runtime asks of this folder as the library starts and ends. */
#pragma once

/* Once, before any other call, also those that may precede MPI_Init. Makes the predefined error handlers and
 * MPI_INFO_ENV. */
int comm_layer_prepare(void);

/* In MPI_Init, after comm_prepare. Makes MPI_COMM_WORLD and MPI_COMM_SELF live. */
int comm_layer_open_world(void);

/* First in MPI_Finalize, while all of MPI still works. Deletes the attributes of MPI_COMM_SELF, the newest
 * first, and then those of MPI_COMM_WORLD, and closes the buffers of both. They then stop being live. */
int comm_layer_close_world(void);
