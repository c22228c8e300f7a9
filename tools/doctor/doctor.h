/* The parts of an examination. The first rank of each host makes them. */
#pragma once

#include <sys/types.h>

#include "doctor/verdict.h"
#include "os/compiler.h"

void report(enum verdict verdict, const char *subject, const char *format, ...) PRINTF_LIKE(3);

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

/* software.c */
void examine_ssh(void);
void examine_slurm(void);
void examine_pmix(void);
void examine_libdw(void);

/* True if this host offers UCX to the others. */
bool examine_ucx(void);
