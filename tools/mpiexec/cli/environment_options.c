#include "mpiexec/cli/parser.h"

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

static const struct known_option known[] = {
    {"-env", "NAME VALUE", set_variable, "Set a variable for this program.", NULL},
    {"-genv", "NAME VALUE", set_variable_for_all, "Set a variable for all programs.", NULL},
    {"-x", "NAME[=VALUE]", export_variable, "The same; without a value, pass on mpiexec's.", NULL},
};

const struct option_group environment_options = {"Variables", known, LENGTH_OF(known), NULL};
