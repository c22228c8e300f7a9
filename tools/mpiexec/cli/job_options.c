#include "mpiexec/cli/parser.h"

static void set_universe_size(struct parser *parser)
{
    parser->options->universe_size = take_count(parser);
}

static void set_timeout(struct parser *parser)
{
    parser->options->timeout = take_count(parser);
}

static void set_tolerance(struct parser *parser)
{
    const char *word = take_value(parser);
    parser->options->tolerates_faults = strcmp(word, "ulfm") == 0 || strcmp(word, "mpi") == 0;
    if (!parser->options->tolerates_faults && strcmp(word, "no") != 0)
        quit(STATUS_USAGE, "%s needs ulfm or no, not \"%s\"", parser->typed, word);
}

static void check(struct parser *parser)
{
    parser->options->checks = true;
    words_set(&parser->options->environment, "DUNLIN_CHECK", "on");
}

static void profile(struct parser *parser)
{
    parser->options->profiles = true;
    if (!parser->options->trace_path)
        words_set(&parser->options->environment, "DUNLIN_PROFILE", "on");
}

static void set_trace_path(struct parser *parser)
{
    free(parser->options->trace_path);
    parser->options->trace_path = format_text("%s", take_value(parser));
    words_set(&parser->options->environment, "DUNLIN_PROFILE", "timeline");
}

static const struct known_option known[] = {
    {"--universe-size -usize", "N", set_universe_size, "Set MPI_UNIVERSE_SIZE.", NULL},
    {"--timeout", "SECONDS", set_timeout, "End the job after this time, with status 124.", NULL},
    {"--with-ft", "ulfm|no", set_tolerance, "Let the other ranks go on when one dies.", NULL},
    {"--check", "", check, "Check types, send buffers, reliance on buffering and leaks.", NULL},
    {"--profile", "", profile, "Print where the time went, and who waited for whom.", NULL},
    {"--trace", "FILE", set_trace_path, "Write a timeline of all calls, in Chrome's trace format.", NULL},
};

const struct option_group job_options = {"The whole job", known, LENGTH_OF(known), NULL};
