#include "mpiexec/cli/options.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/spelling.h"
#include "mpiexec/allocation/host_file.h"
#include "mpiexec/cli/parser.h"
#include "mpiexec/cli/tune_files.h"
#include "mpiexec/common/text.h"

static void parse_apps(struct parser *parser);
static void print_help(struct parser *parser);

const char *take_value(struct parser *parser)
{
    const char *value = parser->attached ? parser->attached : *parser->next++;
    if (!value)
        quit(STATUS_USAGE, "%s needs %s", parser->typed, parser->known->value);
    parser->attached = NULL;
    return value;
}

int take_count(struct parser *parser)
{
    const char *value = take_value(parser);
    int count;
    if (!parse_integer(value, 1, RANK_LIMIT, &count))
        quit(STATUS_USAGE, "%s needs a number from 1 to %d, not \"%s\"", parser->typed, RANK_LIMIT, value);
    return count;
}

static void read_config_file(struct parser *parser)
{
    if (parser->is_in_file)
        quit(STATUS_USAGE, "%s cannot be used within such a file", parser->typed);
    struct writer text = read_whole_file(take_value(parser));
    struct words words = {0};
    for (const char *rest = skip_byte_order_mark((char *)text.bytes); *rest;) {
        int count_before = words.count;
        rest = split_line(rest, &words);
        if (words.count > count_before)
            words_add(&words, ":");
    }
    if (words.count == 0 || *parser->next)
        quit(STATUS_USAGE, "%s needs a file that names a program, and nothing after it", parser->typed);
    char **end = parser->next;
    parser->next = words.items;
    parser->is_in_file = true;
    parse_apps(parser);
    parser->next = end;
    words_free(&words);
    free(text.bytes);
}

static void set_mca(struct parser *parser)
{
    const char *name = take_value(parser);
    words_set(&parser->mca, name, take_value(parser));
}

/* The value is - for standard output, + for standard error, or a file. */
static void report_pid(struct parser *parser)
{
    const char *path = take_value(parser);
    FILE *file = strcmp(path, "-") == 0 ? stdout : strcmp(path, "+") == 0 ? stderr : fopen(path, "we");
    if (!file || fprintf(file, "%d\n", getpid()) < 0 || fflush(file) != 0)
        quit(STATUS_USAGE, "%s: cannot write %s: %s", parser->typed, path, strerror(errno));
    if (file != stdout && file != stderr)
        fclose(file);
}

static void print_version(struct parser *parser)
{
    (void)parser;
    puts("mpiexec (Dunlin) " DUNLIN_VERSION);
    _exit(fflush(stdout) != 0);
}

static const struct known_option others[] = {
    {"-configfile --app", "FILE", read_config_file, "Read the programs from a file, one on each line.", NULL},
    {"--mca --gmca --prtemca --pmixmca --gpmixmca --omca --gomca", "NAME VALUE", set_mca,
     "Set a parameter of Open MPI's launcher.", NULL},
    {"--tune -am --amca", "FILE,...", read_tune_files, "Read such parameters, and -x, from files.", NULL},
    {"--report-pid", "FILE", report_pid, "Write mpiexec's process id there; - is standard output.", NULL},
    {"--version -V -info", "", print_version, "Print the version.", NULL},
    {"--help -h", "", print_help, "Print this.", NULL},
};

static const struct option_group other_options = {"Other", others, LENGTH_OF(others), NULL};

static const struct option_group *const groups[] = {
    &program_options,   &environment_options, &host_options,      &launcher_options,
    &container_options, &network_options,     &placement_options, &output_options,
    &job_options,       &other_options,       &foreign_options};

static void print_help(struct parser *parser)
{
    (void)parser;
    puts("Usage: mpiexec [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM [ARGUMENT...]]...\n\n"
         "Runs the programs as one MPI job. Each option may be written with one dash or two.\n"
         "Other options of Open MPI, MPICH and Intel MPI are ignored where they cannot matter, or refused.\n"
         "`dunlin info` lists the library's settings.");
    for (size_t i = 0; i < LENGTH_OF(groups) && groups[i]->title; i++) {
        printf("\n%s:\n", groups[i]->title);
        for (const struct known_option *known = groups[i]->known; known < groups[i]->known + groups[i]->count;
             known++) {
            int width = printf("  %s %s", known->names, known->value);
            printf("%*s%s\n", (int)maximum(40 - width, 2), "", known->help);
        }
    }
    _exit(fflush(stdout) != 0);
}

static const char *without_dashes(const char *word)
{
    return word + (word[1] == '-' ? 2 : 1);
}

/* Adds the names that it passes to `spellings`. */
static const struct known_option *find_in_group(const struct option_group *group, const char *typed,
                                                struct words *spellings)
{
    for (size_t i = 0; i < group->count; i++) {
        int first = spellings->count;
        split_line(group->known[i].names, spellings);
        for (int each = first; each < spellings->count; each++)
            if (strcmp(without_dashes(spellings->items[each]), without_dashes(typed)) == 0)
                return &group->known[i];
    }
    return NULL;
}

static const struct known_option *find_option(const char *typed)
{
    struct words spellings = {0};
    for (size_t i = 0; i < LENGTH_OF(groups); i++) {
        const struct known_option *known = find_in_group(groups[i], typed, &spellings);
        if (known) {
            words_free(&spellings);
            return known;
        }
    }
    struct nearest nearest = {.typed = without_dashes(typed)};
    const char *suggestion = NULL;
    for (int each = 0; each < spellings.count; each++) {
        nearest_offer(&nearest, without_dashes(spellings.items[each]));
        if (nearest.word == without_dashes(spellings.items[each]))
            suggestion = spellings.items[each];
    }
    if (nearest_is_close(&nearest))
        quit(STATUS_USAGE, "there is no option %s; did you mean %s?", typed, suggestion);
    quit(STATUS_USAGE, "there is no option %s; --help lists them all", typed);
}

static void parse_option(struct parser *parser)
{
    char *word = format_text("%s", *parser->next++);
    char *attached = word;
    parser->typed = strsep(&attached, "=");
    parser->attached = attached;
    parser->known = find_option(word);
    if (attached && !parser->known->value[0])
        quit(STATUS_USAGE, "%s takes no value", word);
    parser->known->act(parser);
    free(word);
}

static bool is_next(const struct parser *parser, const char *word)
{
    return *parser->next && strcmp(*parser->next, word) == 0;
}

/* A -configfile fills in the current app, and adds one for each further line. */
static void parse_apps(struct parser *parser)
{
    for (;;) {
        while (*parser->next && **parser->next == '-' && !is_next(parser, "--"))
            parse_option(parser);
        if (parser->is_in_file && is_next(parser, ":") && parser->next[1]) {
            parser->next++; /* Intel MPI's files may have a line of options alone. */
            continue;
        }
        parser->next += is_next(parser, "--");
        while (*parser->next && !is_next(parser, ":"))
            words_add(&parser->app->words, *parser->next++);
        if (parser->app->words.count == 0)
            quit(STATUS_USAGE, "no program is named; write, for example, mpiexec -n 4 ./program");
        parser->next += is_next(parser, ":");
        if (!*parser->next)
            return;
        parser->app = job_spec_add_app(parser->spec);
        parser->app->abi = copy_unless_empty(parser->spec->apps[0].abi);
    }
}

void options_parse(char **arguments, struct options *options, struct job_spec *spec)
{
    struct parser parser = {
        .next = arguments, .options = options, .spec = spec, .app = job_spec_add_app(spec)};
    parse_apps(&parser);
    for (size_t i = 0; i < LENGTH_OF(groups); i++)
        if (groups[i]->finish)
            groups[i]->finish(&parser);
    /* Open MPI gives a host consecutive ranks wherever its lines are, unless it maps by those lines. */
    if (parser.has_open_mpi_hosts && !options->mapping.counts_lines)
        host_file_group(&options->hosts);
    words_free(&parser.mca);
    words_free(&parser.tuned_mca);
    words_free(&parser.variables);
    words_free(&parser.tuned_variables);
    free(parser.prefix);
}

void options_read_variables(struct options *options, struct job_spec *spec)
{
    struct parser parser = {.options = options, .spec = spec};
    host_options.finish(&parser);
    launcher_options.finish(&parser);
    network_options.finish(&parser);
}
