#include "mpiexec/cli/parameters.h"

#include <unistd.h>

const char *first_programs_variable(const struct options *options, const struct job_spec *spec,
                                    const char *name)
{
    const char *value = spec->count > 0 ? words_value(&spec->apps[0].environment, name) : NULL;
    value = value ? value : words_value(&options->environment, name);
    return value ? value : getenv(name);
}

static const char *variable_value(const struct parser *parser, const char *name)
{
    const char *value = words_value(&parser->variables, name);
    return value ? value : first_programs_variable(parser->options, parser->spec, name);
}

static const char *mca_option_value(const struct parser *parser, const char *name)
{
    return words_value(&parser->mca, name);
}

static const char *tuned_value(const struct parser *parser, const char *name)
{
    return words_value(&parser->tuned_mca, name);
}

/* Every start looks up hundreds of names, so this neither allocates nor formats. */
static const char *find(struct parser *parser, const char *names, const char *prefix,
                        const char *(*look_up)(const struct parser *, const char *))
{
    char *name = stpcpy(parser->source, prefix);
    size_t room = parser->source + sizeof parser->source - 1 - name;
    const char *value = NULL;
    for (size_t length; !value && (length = strcspn(names += strspn(names, " "), " ")) > 0; names += length) {
        *(char *)mempcpy(name, names, minimum(length, room)) = '\0';
        value = look_up(parser, look_up == variable_value ? parser->source : name);
        value = value && value[0] && strcmp(value, SLURMS_OWN_ARGUMENT) != 0 ? value : NULL;
    }
    static const struct known_option any = {.value = "a value"};
    parser->known = &any;
    parser->typed = parser->source;
    parser->attached = value;
    return value;
}

const char *find_variable(struct parser *parser, const char *names)
{
    return find(parser, names, "", variable_value);
}

static bool mentions_mca(char *const *assignments)
{
    while (assignments && *assignments && !strstr(*assignments, "_MCA_"))
        assignments++;
    return assignments && *assignments;
}

/* Most jobs have none, and are spared the search for each. */
static bool has_any_mca(const struct parser *parser)
{
    static int in_environment = -1;
    if (in_environment < 0)
        in_environment = mentions_mca(environ);
    return in_environment || parser->mca.count || parser->tuned_mca.count ||
           mentions_mca(parser->variables.items) || mentions_mca(parser->options->environment.items) ||
           (parser->spec->count > 0 && mentions_mca(parser->spec->apps[0].environment.items));
}

const char *find_mca(struct parser *parser, const char *names)
{
    if (!has_any_mca(parser))
        return find(parser, "", "", variable_value);
    static const char *const prefixes[] = {"OMPI_MCA_", "PRTE_MCA_", "PMIX_MCA_"};
    const char *value = find(parser, names, "--mca ", mca_option_value);
    for (size_t i = 0; i < LENGTH_OF(prefixes) && !value; i++)
        value = find(parser, names, prefixes[i], variable_value);
    return value ? value : find(parser, names, "--tune's ", tuned_value);
}

bool excludes_scheduler(const char *components, const struct allocation *allocation)
{
    static const char *const names[][2] = {
        {"Slurm", "slurm"}, {"PBS", "tm"}, {"PBS", "pbs"}, {"LSF", "lsf"}, {"Grid Engine", "gridengine"}};
    for (size_t i = 0; i < LENGTH_OF(names) && allocation->scheduler && components && components[0] == '^';
         i++)
        if (strcmp(allocation->scheduler->name, names[i][0]) == 0 && is_among(names[i][1], components + 1))
            return true;
    return false;
}

bool take_truth(struct parser *parser)
{
    static const char *const words[][2] = {{"0", "1"},
                                           {"false", "true"},
                                           {"no", "yes"},
                                           {"off", "on"},
                                           {"disable", "enable"},
                                           {"disabled", "enabled"},
                                           {"n", "y"},
                                           {"f", "t"}};
    const char *value = take_value(parser);
    for (size_t i = 0; i < LENGTH_OF(words); i++)
        for (int truth = 0; truth <= 1; truth++)
            if (strcasecmp(value, words[i][truth]) == 0)
                return truth;
    quit(STATUS_USAGE, "%s needs 1 or 0, not \"%s\"", parser->typed, value);
}
