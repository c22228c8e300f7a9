/* The parts of an examination. The first rank of each host makes them. */
#pragma once

#include <mpi.h>
#include <sys/types.h>

#include "base/setting_table.h"
#include "doctor/records.h"

/* Ranks 2N and 2N + 1 are on host N. */
extern int own_rank;
extern int host_count;
extern char own_host[MPI_MAX_PROCESSOR_NAME];

/* report.c */

void report(enum verdict verdict, const char *subject, const char *format, ...) PRINTF_LIKE(3);

/* The library's explanation of an error. It points into `text`. */
const char *cause_of(int error, char text[MPI_MAX_ERROR_STRING]);

/* If what lies between these crashes or takes longer than that, the subject is broken and the job is ended.
 */
void guard_begin(unsigned seconds, const char *subject, const char *format, ...) PRINTF_LIKE(3);
void guard_renew(void); /* the time starts anew */
void guard_end(void);

/* trials.c. Both ranks make the same call, which blocks and returns an MPI error. */

int swap_with(int partner, const void *outgoing, void *incoming, int bytes);
int measure_speed(int partner, struct speed *speed);

/* A put, a get and an atomic on the partner's window. */
int try_window(int partner, bool *is_intact);

/* Bytes that depend on their position and on the seed. */
void pattern_fill(unsigned char *data, int bytes, int seed);
bool pattern_holds(const unsigned char *data, int bytes, int seed);

/* links.c */

/* Checks the data on each link. */
void check_links(void);

/* Times them, and reports. True if all work. */
bool examine_links(void);

/* fabric.c */

/* One of the library's control variables. `peer` is a rank, or MPI_PROC_NULL. Empty after an error. */
struct value {
    char text[SETTING_TEXT_LIMIT];
};
struct value library_says(const char *variable, int peer);

/* NULL if none has started. */
const char *fabric_title(void);
void examine_fabrics(void);

/* host.c */

/* A value in the memory of the host's other rank. */
struct sample {
    pid_t pid;
    void *address;
    double value;
};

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
void examine_openssl(void);
