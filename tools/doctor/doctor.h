/* The parts of an examination. The first rank of each host makes them. */
#pragma once

#include <mpi.h>
#include <sys/types.h>

#include "doctor/verdict.h"
#include "os/compiler.h"

void report(enum verdict verdict, const char *subject, const char *format, ...) PRINTF_LIKE(3);

/* The library's explanation of an error. It points into `text`. */
const char *cause_of(int error, char text[MPI_MAX_ERROR_STRING]);

/* A value in the memory of the host's other rank. */
struct sample {
    pid_t pid;
    void *address;
    double value;
};

/* host.c */
void examine_single_copy(const struct sample *sample);
void examine_cpus(void);
void examine_descriptors(void);
void examine_interfaces(void);

/* gpu.c */
void examine_gpus(void);

/* software.c */
void examine_ssh(void);
void examine_slurm(void);
void examine_pmix(void);
void examine_libdw(void);

/* For libraries that may crash if they do not suit the host's drivers. Gives the result of `attempt`, which
 * must not send or receive. */
bool try_in_child(const char *subject, bool (*attempt)(void), const char *advice);

/* True if this host offers UCX to the others. */
bool examine_ucx(void);
