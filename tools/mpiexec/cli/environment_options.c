/* The variables that ranks get. */
#include <fnmatch.h>
#include <unistd.h>

#include "base/setting_table.h"
#include "mpiexec/cli/parameters.h"

static const char *take_name(struct parser *parser)
{
    const char *name = take_value(parser);
    if (!name[0] || name[0] == '=')
        quit(STATUS_USAGE, "%s needs %s", parser->typed, parser->known->value);
    return name;
}

static void take_assignment(struct parser *parser, struct words *environment)
{
    const char *name = take_name(parser);
    if (strchr(name, '='))
        words_assign(environment, name);
    else
        words_set(environment, name, take_value(parser));
}

static void set_variable(struct parser *parser)
{
    take_assignment(parser, &parser->app->environment);
}

static void set_variable_for_all(struct parser *parser)
{
    take_assignment(parser, &parser->options->environment);
}

static bool is_named(const char *assignment, const char *pattern)
{
    char *name = format_text("%.*s", (int)strcspn(assignment, "="), assignment);
    bool matches = fnmatch(pattern, name, 0) == 0;
    free(name);
    return matches;
}

/* The word is NAME=VALUE, or a pattern for mpiexec's own variables. */
static void export_to(struct words *environment, const char *word)
{
    if (strchr(word, '=')) {
        words_assign(environment, word);
        return;
    }
    for (char **variable = environ; *variable; variable++)
        if (strchr(*variable, '=') && is_named(*variable, word))
            words_assign(environment, *variable);
}

/* As in Open MPI, the first program's variables also serve the programs that do not set them. */
static struct words *exported_variables(struct parser *parser)
{
    return parser->app == parser->spec->apps ? &parser->options->environment : &parser->app->environment;
}

static void export_variable(struct parser *parser)
{
    export_to(exported_variables(parser), take_name(parser));
}

/* As in "PATH[:] /opt/bin". */
static void extend_variable(struct parser *parser)
{
    const char *word = take_name(parser);
    int length = (int)strcspn(word, "[=");
    if (length == 0 || word[length] != '[' || !word[length + 1] || strcmp(word + length + 2, "]") != 0)
        quit(STATUS_USAGE, "%s needs a name and a separator, as in PATH[:], not \"%s\"", parser->typed, word);
    char *name = format_text("%.*s", length, word);
    struct words *environment = exported_variables(parser);
    const char *old = words_value(environment, name);
    old = old ? old : words_value(&parser->options->environment, name);
    old = old ? old : getenv(name);
    const char *new = take_value(parser);
    bool appends = strstr(parser->typed, "append");
    char *value = old && *old
                      ? format_text("%s%c%s", appends ? old : new, word[length + 1], appends ? new : old)
                      : format_text("%s", new);
    words_set(environment, name, value);
    free(value);
    free(name);
}

/* Of mpiexec's variables, withholds those that the list names, or else all others. The library's settings
 * always pass. */
static void withhold(struct words *withheld, const char *list, bool withholds_listed)
{
    words_free(withheld);
    for (char **variable = environ; *variable; variable++) {
        bool is_listed = false;
        char *patterns = format_text("%s", list);
        for (char *rest = patterns; rest && !is_listed;)
            is_listed = is_named(*variable, strsep(&rest, ","));
        free(patterns);
        if (is_listed == withholds_listed && !starts_with(*variable, SETTING_PREFIX))
            words_take(withheld, format_text("%.*s=", (int)strcspn(*variable, "="), *variable));
    }
}

/* Hydra's options for all programs have a g first. The key is "list", "excl", "none" or "all". */
static void choose_inherited(struct parser *parser)
{
    bool is_global = parser->typed[strspn(parser->typed, "-")] == 'g';
    const char *key = parser->known->info_key;
    const char *list = is_among(key, "list excl") ? take_value(parser) : "";
    withhold(is_global ? &parser->withheld : &parser->app->withheld, list, is_among(key, "excl all"));
    *(is_global ? &parser->chooses_inherited : &parser->app->chooses_inherited) = true;
    char *names = format_text("%s", strcmp(key, "list") == 0 ? list : "");
    for (char *rest = names; rest;)
        export_to(is_global ? &parser->listed : &parser->app->listed, strsep(&rest, ","));
    free(names);
}

/* An option wins over this list. */
static void export_open_mpi_list(struct parser *parser)
{
    const char *delimiter = find_mca(parser, "mca_base_env_list_delimiter");
    const char *list = find_mca(parser, "mca_base_env_list");
    struct words listed = {0};
    char *words = copy_unless_empty(list);
    for (char *rest = words; rest;) {
        const char *word = strsep(&rest, delimiter ? delimiter : ";");
        if (word[0] == '=')
            quit(STATUS_USAGE, "%s: \"%s\" names no variable", parser->typed, word);
        export_to(&listed, word);
    }
    free(words);
    for (int i = 0; i < parser->tuned_variables.count; i++)
        if (!words_value(&listed, parser->tuned_variables.items[i]))
            export_to(&listed, parser->tuned_variables.items[i]);
    words_assign_all(&listed, &parser->options->environment);
    words_free(&parser->options->environment);
    parser->options->environment = listed;
}

/* A list passes on mpiexec's values, and yields to any option that sets one, wherever that stands. */
static void export_listed(struct words *environment, struct words *listed, const struct words *for_all)
{
    for (int i = 0; i < listed->count; i++)
        if (!words_value(environment, listed->items[i]) && !words_value(for_all, listed->items[i]))
            words_assign(environment, listed->items[i]);
    words_free(listed);
}

static void choose_environment(struct parser *parser)
{
    struct words *for_all = &parser->options->environment;
    export_open_mpi_list(parser);
    export_listed(for_all, &parser->listed, for_all);
    for (struct app *app = parser->spec->apps; app < parser->spec->apps + parser->spec->count; app++)
        export_listed(&app->environment, &app->listed, for_all);
    const char *choice =
        parser->chooses_inherited ? NULL : find_variable(parser, "HYDRA_ENV I_MPI_HYDRA_ENV");
    if (choice && strcmp(choice, "none") == 0)
        withhold(&parser->withheld, "", false);
    for (struct app *app = parser->spec->apps; app < parser->spec->apps + parser->spec->count; app++)
        for (int i = 0; !app->chooses_inherited && i < parser->withheld.count; i++)
            words_add(&app->withheld, parser->withheld.items[i]);
    words_free(&parser->withheld);
}

static const struct known_option known[] = {
    {"-env", "NAME VALUE", set_variable, "Set a variable for this program.", NULL},
    {"-genv", "NAME VALUE", set_variable_for_all, "Set a variable for all programs.", NULL},
    {"-x --set-env", "NAME[=VALUE]", export_variable,
     "Set or pass on a variable; the first program's serve all.", NULL},
    {"--prepend-env --append-env", "NAME[:] VALUE", extend_variable, "Add to a list such as PATH.", NULL},
    {"-envlist -genvlist", "NAME,...", choose_inherited,
     "Send other hosts only these variables; with g, for all programs.", "list"},
    {"-envexcl -genvexcl", "NAME,...", choose_inherited, "Send all but these.", "excl"},
    {"-envnone -genvnone", "", choose_inherited, "Send none.", "none"},
    {"-envall -genvall", "", choose_inherited, "Send all, which is the default.", "all"},
};

const struct option_group environment_options = {"Variables", known, LENGTH_OF(known), choose_environment};
