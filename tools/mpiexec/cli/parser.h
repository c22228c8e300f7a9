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
    struct words mca; /* "name=value", from --mca and its kin */
    char source[96];  /* of the last parameter or variable that was looked up (parameters.h) */
    bool is_in_file;
    bool is_unbound;
};

struct known_option {
    const char *names; /* with spaces between; each may have one dash or two */
    const char *value; /* for the help */
    void (*act)(struct parser *parser);
    const char *help;
    const char *info_key;
};

struct option_group {
    const char *title; /* in the help */
    const struct known_option *known;
    size_t count;
    void (*finish)(struct parser *parser); /* optional; runs after the whole command line */
};

extern const struct option_group program_options, environment_options, host_options, placement_options,
    output_options, job_options;

/* The next value of the current option. They quit if it is missing or wrong. */
const char *take_value(struct parser *parser);
int take_count(struct parser *parser);
