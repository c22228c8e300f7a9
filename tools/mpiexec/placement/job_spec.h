/* What the user, or a rank that spawns, asks mpiexec to run. */
#pragma once

#include "mpiexec/allocation/allocation.h"
#include "mpiexec/allocation/rendezvous.h"
#include "mpiexec/link/frame.h"
#include "mpiexec/placement/binding.h"
#include "mpiexec/placement/mapping.h"

/* One program of a job: a part of the command line between colons. Its index is MPI_APPNUM. */
struct app {
    int count; /* 0 for as many as there are slots */
    struct words words;
    struct words environment; /* what differs from mpiexec's */
    struct words withheld;    /* "NAME=" for each variable of mpiexec's that other hosts do not get */
    struct words listed;      /* what its -envlist passes on, until the whole command line is read */
    bool chooses_inherited;   /* an option of this program has set `withheld` */
    struct words info;      /* "key=value" for MPI_INFO_ENV; "wdir", "path" and "soft" take effect here too */
    struct host_list hosts; /* empty for those of the options */
    char *abi; /* for a program in which none is seen (mpiexec/agent/elf_dependencies.h), or NULL */
};

/* One job. */
struct job_spec {
    struct app *apps;
    int count;
    char *home; /* the working directory of the user, or of the spawning rank */
};

/* Where the ranks' output goes. The texts are patterns (report/output_pattern.h), or NULL. */
struct output_options {
    char *label;
    char *paths[STREAMS];
    bool copies_files; /* to mpiexec's own streams */
    bool makes_empty_files;
    bool has_one_destination; /* mpiexec's own streams go to one place */
};

/* How jobs are signalled and ended. Zero stands for each default. */
struct signal_options {
    int64_t grace_period;
    int at_failure; /* the signal that ends a job */
    int at_timeout;
    uint64_t added; /* to the signals that are passed on (common/signals.h) */
    uint64_t withheld;
    bool keeps_detached;
};

/* The options that apply to all jobs. */
struct options {
    struct host_list hosts;
    struct mapping mapping;
    int universe_size; /* 0 to work it out */
    int timeout;       /* seconds, or 0 */
    struct output_options output;
    bool checks;
    bool profiles;
    char *trace_path; /* or NULL */
    bool tolerates_faults;
    struct signal_options signals;
    struct words environment;
    struct binding binding;
    struct binding *program_bindings; /* in its place, for each program of the first job; or NULL */
    bool displays_map;
    bool is_dry_run;
    struct capture capture;

    char *own_name;    /* of the head's host */
    char *own_program; /* the path of mpiexec on the other hosts */
    struct rendezvous rendezvous;
    int start_timeout; /* the seconds for which a host may be late */
    struct allocation allocation;
    struct words remote_shell;       /* for hosts that the allocation's launcher does not reach */
    struct words launcher_arguments; /* the user's, for the allocation's launcher */
    int fanout;
    int heartbeat_interval; /* milliseconds */
    int cpus;
    int adopted_job_size; /* the ranks of the job of the process that started mpiexec to spawn, or 0 */
    int descriptor_limit; /* the hard one, or 0 if it is not known */
};

struct app *job_spec_add_app(struct job_spec *spec);
void job_spec_free(struct job_spec *spec);
