#include "mpiexec/cli/parameters.h"

#include "mpiexec/common/text.h"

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

static const char *find(struct parser *parser, const char *names, const char *prefix,
                        const char *(*look_up)(const struct parser *, const char *))
{
    struct words synonyms = {0};
    split_line(names, &synonyms);
    const char *value = NULL;
    for (int i = 0; i < synonyms.count && !value; i++) {
        snprintf(parser->source, sizeof parser->source, "%s%s", prefix, synonyms.items[i]);
        value = look_up(parser, look_up == variable_value ? parser->source : synonyms.items[i]);
        value = value && value[0] && strcmp(value, SLURMS_OWN_ARGUMENT) != 0 ? value : NULL;
    }
    words_free(&synonyms);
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

const char *find_mca(struct parser *parser, const char *names)
{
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
