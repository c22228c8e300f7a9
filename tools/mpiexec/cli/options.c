#include "mpiexec/cli/options.h"

#include <stdio.h>
#include <unistd.h>

#include "abi_loader/abi_loader.h"
#include "base/spelling.h"
#include "mpiexec/agent/elf_dependencies.h"
#include "mpiexec/common/text.h"

struct parser {
    char **next;
    const char *typed;    /* the current option */
    const char *attached; /* what followed its "=", until it is taken */
    const struct known_option *known;
    struct options *options;
    struct job_spec *spec;
    struct app *app;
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

static void parse_apps(struct parser *parser);
static void print_help(struct parser *parser);

static const char *take_value(struct parser *parser)
{
    const char *value = parser->attached ? parser->attached : *parser->next++;
    if (!value)
        quit(STATUS_USAGE, "%s needs %s", parser->typed, parser->known->value);
    parser->attached = NULL;
    return value;
}

static int take_count(struct parser *parser)
{
    const char *value = take_value(parser);
    int count;
    if (!parse_integer(value, 1, RANK_LIMIT, &count))
        quit(STATUS_USAGE, "%s needs a number from 1 to %d, not \"%s\"", parser->typed, RANK_LIMIT, value);
    return count;
}

static void set_count(struct parser *parser)
{
    parser->app->count = take_count(parser);
}

static void set_info(struct parser *parser)
{
    words_set(&parser->app->info, parser->known->info_key, take_value(parser));
}

static void set_abi(struct parser *parser)
{
    const char *abi = take_value(parser);
    if (!abi_loader_knows(abi) && strcmp(abi, NO_ABI) != 0)
        quit(STATUS_USAGE, "%s needs " NO_ABI ", " ABI_LOADER_ABI_CHOICES ", not \"%s\"", parser->typed, abi);
    free(parser->app->abi);
    parser->app->abi = copy_unless_empty(abi);
}

static void add_hosts(struct parser *parser)
{
    const char *hosts = take_value(parser);
    const char *problem = host_list_parse(&parser->app->hosts, hosts);
    if (problem)
        quit(STATUS_USAGE, "%s: %s", parser->typed, problem);
    words_set(&parser->app->info, "host", hosts);
}

static void add_host_file(struct parser *parser)
{
    const char *path = take_value(parser);
    struct writer text = read_whole_file(path);
    const char *problem =
        host_list_parse_lines(&parser->options->hosts, (char *)text.bytes, text.length, host_list_parse_line);
    if (problem)
        quit(STATUS_USAGE, "%s: %s", path, problem);
    free(text.bytes);
}

static void take_assignment(struct parser *parser, struct words *environment, bool takes_own_value)
{
    const char *name = take_value(parser);
    if (!name[0] || name[0] == '=')
        quit(STATUS_USAGE, "%s needs %s", parser->typed, parser->known->value);
    if (strchr(name, '='))
        words_assign(environment, name);
    else if (!takes_own_value)
        words_set(environment, name, take_value(parser));
    else if (getenv(name))
        words_set(environment, name, getenv(name));
}

static void set_variable(struct parser *parser)
{
    take_assignment(parser, &parser->app->environment, false);
}

static void set_variable_for_all(struct parser *parser)
{
    take_assignment(parser, &parser->options->environment, false);
}

static void export_variable(struct parser *parser)
{
    take_assignment(parser, &parser->options->environment, true);
}

static void read_config_file(struct parser *parser)
{
    if (parser->is_in_file)
        quit(STATUS_USAGE, "%s cannot be used within such a file", parser->typed);
    struct writer text = read_whole_file(take_value(parser));
    struct words words = {0};
    for (const char *rest = (char *)text.bytes; *rest;) {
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

static char *parse_level(const struct parser *parser, const char *word)
{
    static const char *const levels[][2] = {
        {"hwthread", "pu"},     {"core", "core"},     {"l1cache", "l1cache"}, {"l2cache", "l2cache"},
        {"l3cache", "l3cache"}, {"numa", "numanode"}, {"socket", "package"},  {"package", "package"},
    };
    for (size_t i = 0; i < LENGTH_OF(levels); i++)
        if (word && strcasecmp(word, levels[i][0]) == 0)
            return copy_unless_empty(levels[i][1]);
    quit(STATUS_USAGE,
         "%s: \"%s\" is none of hwthread, core, l1cache, l2cache, l3cache, numa, socket and package",
         parser->typed, word ? word : "");
}

static void parse_modifiers(const struct parser *parser, char *modifiers)
{
    for (const char *word; (word = strsep(&modifiers, ":,"));) {
        const char *number = strncasecmp(word, "pe=", 3) == 0 ? word + 3 : word;
        if (!parse_integer(number, 1, RANK_LIMIT, &parser->options->binding.width) &&
            strcasecmp(word, "oversubscribe") != 0 && strcasecmp(word, "overload-allowed") != 0)
            quit(STATUS_USAGE, "%s: \"%s\" is neither PE=N, OVERSUBSCRIBE nor overload-allowed",
                 parser->typed, word);
    }
}

static void set_bind_level(struct parser *parser)
{
    char *text = format_text("%s", take_value(parser));
    char *rest = text;
    const char *word = strsep(&rest, ":");
    parser->is_unbound = strcasecmp(word, "none") == 0;
    free(parser->options->binding.bind_level);
    parser->options->binding.bind_level = parser->is_unbound ? NULL : parse_level(parser, word);
    parse_modifiers(parser, rest);
    free(text);
}

static void set_map_level(struct parser *parser)
{
    struct options *options = parser->options;
    char *text = format_text("%s", take_value(parser));
    char *rest = text;
    const char *word = strsep(&rest, ":");
    int per_object = 0;
    if (strcasecmp(word, "ppr") == 0) {
        if (!rest || !parse_integer(strsep(&rest, ":"), 1, RANK_LIMIT, &per_object) || !rest)
            quit(STATUS_USAGE, "%s: write ppr:N:LEVEL", parser->typed);
        word = strsep(&rest, ":");
    }
    if (strcasecmp(word, "node") == 0 && per_object) {
        options->ranks_per_host = per_object;
    } else if (strcasecmp(word, "node") == 0) {
        options->maps_by_node = true;
    } else if (word[0] && strcasecmp(word, "slot") != 0) {
        free(options->binding.map_level);
        options->binding.map_level = parse_level(parser, word);
        options->binding.ranks_per_object = (int)maximum(per_object, 1);
    }
    parse_modifiers(parser, rest);
    free(text);
}

static void set_ranks_per_host(struct parser *parser)
{
    parser->options->ranks_per_host = take_count(parser);
}

static void set_remote_shell(struct parser *parser)
{
    words_free(&parser->options->remote_shell);
    split_line(take_value(parser), &parser->options->remote_shell);
    if (parser->options->remote_shell.count == 0)
        quit(STATUS_USAGE, "%s needs %s", parser->typed, parser->known->value);
}

static void set_fanout(struct parser *parser)
{
    parser->options->fanout = take_count(parser);
}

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

static void tag_output(struct parser *parser)
{
    parser->options->tags_output = true;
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

static void ignore(struct parser *parser)
{
    (void)parser;
}

static void ignore_two_values(struct parser *parser)
{
    take_value(parser);
    take_value(parser);
}

static void print_version(struct parser *parser)
{
    (void)parser;
    puts("mpiexec (Dunlin) " DUNLIN_VERSION);
    _exit(fflush(stdout) != 0);
}

static const struct known_option known_options[] = {
    {"-n -np -c", "N", set_count, "Run N ranks. By default one, or one for each slot of the hosts.", NULL},
    {"-host -hosts -H", "HOST[:SLOTS],...", add_hosts, "Run them on these hosts.", NULL},
    {"-wdir -wd", "FOLDER", set_info, "Run them in this folder.", "wdir"},
    {"-path", "FOLDER:...", set_info, "Look for the program here first.", "path"},
    {"-env", "NAME VALUE", set_variable, "Set a variable for this program.", NULL},
    {"--abi", "NAME", set_abi, "Supply mpich, openmpi or standard to an interpreter or wrapper.", NULL},
    {"-soft", "A[:B[:STEP]],...", set_info, "Run the most ranks of these numbers that -n allows.", "soft"},
    {"-initial-errhandler", "NAME", set_info, "Use this error handler from the start.",
     "mpi_initial_errhandler"},
    {"-memory-alloc-kinds", "KINDS", set_info, "Ask for these kinds of memory.", "mpi_memory_alloc_kinds"},
    {"-arch", "TEXT", set_info, "Pass this on in MPI_INFO_ENV.", "arch"},
    {"-file", "TEXT", set_info, "Pass this on in MPI_INFO_ENV.", "file"},
    {"-configfile --app", "FILE", read_config_file, "Read the programs from a file, one on each line.", NULL},
    {"-genv", "NAME VALUE", set_variable_for_all, "Set a variable for all programs.", NULL},
    {"-x", "NAME[=VALUE]", export_variable, "The same; without a value, pass on mpiexec's.", NULL},
    {"-f --hostfile -machinefile", "FILE", add_host_file, "Read the hosts from a file.", NULL},
    {"-ppn -N --npernode", "N", set_ranks_per_host, "Give each host N slots.", NULL},
    {"--ssh -launcher-exec", "COMMAND", set_remote_shell, "Reach other hosts with this command.", NULL},
    {"--fanout", "N", set_fanout, "Let each host start at most N others by ssh (32).", NULL},
    {"--bind-to", "LEVEL", set_bind_level, "Pin each rank to a hwthread, core, l3cache, numa, socket...",
     NULL},
    {"--map-by", "LEVEL[:PE=N]", set_map_level, "Deal ranks out by such a level, by node, or ppr:N:LEVEL.",
     NULL},
    {"--universe-size -usize", "N", set_universe_size, "Set MPI_UNIVERSE_SIZE.", NULL},
    {"--tag-output -prepend-rank -l", "", tag_output, "Start each line with its rank.", NULL},
    {"--timeout", "SECONDS", set_timeout, "End the job after this time, with status 124.", NULL},
    {"--with-ft", "ulfm|no", set_tolerance, "Let the other ranks go on when one dies.", NULL},
    {"--check", "", check, "Check types, send buffers, reliance on buffering and leaks.", NULL},
    {"--profile", "", profile, "Print where the time went, and who waited for whom.", NULL},
    {"--trace", "FILE", set_trace_path, "Write a timeline of all calls, in Chrome's trace format.", NULL},
    {"--oversubscribe --allow-run-as-root -genvall -envall", "", ignore, "Never needed, and ignored.", NULL},
    {"--mca --gmca --prtemca --pmixmca", "NAME VALUE", ignore_two_values, "Ignored.", NULL},
    {"--version -V", "", print_version, "Print the version.", NULL},
    {"--help -h", "", print_help, "Print this.", NULL},
};

static void print_help(struct parser *parser)
{
    (void)parser;
    puts("Usage: mpiexec [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM [ARGUMENT...]]...\n\n"
         "Runs the programs as one MPI job. The options down to -file hold for one program, the rest for "
         "all.\n"
         "Each may be written with one dash or two. `dunlin info` lists the library's settings.\n");
    for (size_t i = 0; i < LENGTH_OF(known_options); i++) {
        const struct known_option *known = &known_options[i];
        int width = printf("  %s %s", known->names, known->value);
        printf("%*s%s\n", (int)maximum(40 - width, 2), "", known->help);
    }
    _exit(fflush(stdout) != 0);
}

static const char *without_dashes(const char *word)
{
    return word + (word[1] == '-' ? 2 : 1);
}

static const struct known_option *find_option(const char *typed)
{
    struct words spellings = {0};
    for (size_t i = 0; i < LENGTH_OF(known_options); i++) {
        int first = spellings.count;
        split_line(known_options[i].names, &spellings);
        for (int each = first; each < spellings.count; each++) {
            if (strcmp(without_dashes(spellings.items[each]), without_dashes(typed)) == 0) {
                words_free(&spellings);
                return &known_options[i];
            }
        }
    }
    struct nearest nearest = {.typed = without_dashes(typed)};
    const char *suggestion = NULL;
    for (int each = 0; each < spellings.count; each++) {
        nearest_offer(&nearest, without_dashes(spellings.items[each]));
        if (nearest.word == without_dashes(spellings.items[each]))
            suggestion = spellings.items[each];
    }
    quit(STATUS_USAGE, "there is no option %s; did you mean %s? (--help lists them all)", typed,
         suggestion ? suggestion : "--help");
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
    struct binding *binding = &options->binding;
    if (!binding->bind_level && !parser.is_unbound)
        binding->bind_level = copy_unless_empty(binding->width > 1 ? "core" : binding->map_level);
}
