/* Sets up and tears down MPI_COMM_WORLD and MPI_COMM_SELF. */
#pragma once

/* Runs once before any call, even one that may precede MPI_Init. Makes what communicators depend on: the
 * attribute callbacks, the predefined error handlers and MPI_INFO_ENV. */
int predefined_comms_prepare(void);

/* In MPI_Init, after comm_prepare. Makes MPI_COMM_WORLD and MPI_COMM_SELF live. */
int predefined_comms_open(void);

/* First in MPI_Finalize, while all of MPI still works. Deletes the attributes of MPI_COMM_SELF, the newest
 * first, and then those of MPI_COMM_WORLD, and closes the buffers of both. They then stop being live. */
int predefined_comms_close(void);
