/* Error classes and their explanations. Every function that can fail returns MPI_SUCCESS or an error class.
 *
 * The function that detects an error explains it with fail(), and its callers only pass the class on. The
 * error code that a program sees is the class itself, since programs written for Open MPI compare the two.
 * The latest explanation of each class is stored for MPI_Error_string and the error handlers.
 */
#pragma once

#include "api/mpi_types.h"
#include "os/compiler.h"

/* Records a sentence without a full stop that says what is wrong, and evaluates to the class. */
#define fail(error_class, ...) (error_record((error_class), __VA_ARGS__), (error_class))
#define fail_no_memory(what) fail(MPI_ERR_NO_MEM, "out of memory for %s", (what))

COLD void error_record(int error_class, const char *format, ...) PRINTF_LIKE(2);

/* Marks the latest explanation as the consequence of another rank's error, which that rank reports. */
int error_mark_secondary(int error_class);
bool error_is_secondary(int error_class);

/* Copies the latest explanation of a class, which starts with the call's name. False if there is none. */
bool error_explanation(int error_class, char text[MPI_MAX_ERROR_STRING]);

/* The same without the name of the call, as a pointer into `text`. Empty if there is none. */
const char *error_reason(int error_class, char text[MPI_MAX_ERROR_STRING]);

/* For a call that must go through all its steps, whichever fail. */
static inline int first_error(int earlier, int later)
{
    return earlier ? earlier : later;
}

/* Names this process in the messages below, as in "rank 3 on node2". */
void error_set_identity(int rank, const char *host);

/* Writes "dunlin: IDENTITY: TEXT" to standard error as one line. */
COLD void error_print(const char *format, ...) PRINTF_LIKE(1);

/* For a failure that has no caller to return to. The launcher sees this process fail and ends the job. */
COLD _Noreturn void error_fatal(const char *format, ...) PRINTF_LIKE(1);
