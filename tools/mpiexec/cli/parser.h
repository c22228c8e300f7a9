/* What the files that define options share with the parser in options.c. */
#pragma once

#include "mpiexec/placement/job_spec.h"

struct parser {
    char **next;
    const char *typed;    /* the current option */
    const char *attached; /* what followed its "=", until it is taken */
    const struct known_option *known;
    struct options *options;
    struct job_spec *spec;
    struct app *app;
    bool is_in_file;

    /* For parameters.h. */
    struct words mca;       /* "name=value", from --mca and its kin */
    struct words tuned_mca; /* likewise, from --tune */
    struct words variables; /* from the options that stand for a launcher's variable */
    char source[96];        /* of the last one that was looked up */

    /* What the groups keep for their `finish`. */
    struct words common_info;
    struct words tuned_variables; /* as -x takes them */
    struct words withheld;        /* for the programs that do not choose */
    struct words listed;          /* what -genvlist passes on */
    bool chooses_inherited;
    bool shares_first_hosts; /* the first program's came from an option that is for the whole job */
    int file_owner;          /* the later program with which the job's --hostfile came, or 0 */
    bool has_open_mpi_hosts; /* a bare name in the job's host file has more than one slot */
    const char *display_flag;
    char *prefix;
};

struct known_option {
    const char *names; /* with spaces between; each may have one dash or two */
    const char *value; /* for the help */
    void (*act)(struct parser *parser);
    const char *help;
    const char *info_key; /* or whatever else `act` needs to tell its options apart */
};

struct option_group {
    const char *title; /* in the help, or NULL to leave the group out */
    const struct known_option *known;
    size_t count;
    void (*finish)(struct parser *parser); /* optional; runs after the whole command line */
};

extern const struct option_group program_options, environment_options, host_options, launcher_options,
    container_options, network_options, foreign_options, placement_options, output_options, job_options;

/* The next value of the current option. They quit if it is missing or wrong. */
const char *take_value(struct parser *parser);
int take_count(struct parser *parser);
