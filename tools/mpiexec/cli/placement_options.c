#include "mpiexec/cli/parser.h"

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

static void choose_bind_level(struct parser *parser)
{
    struct binding *binding = &parser->options->binding;
    if (!binding->bind_level && !parser->is_unbound)
        binding->bind_level = copy_unless_empty(binding->width > 1 ? "core" : binding->map_level);
}

static const struct known_option known[] = {
    {"-ppn -N --npernode", "N", set_ranks_per_host, "Give each host N slots.", NULL},
    {"--bind-to", "LEVEL", set_bind_level, "Pin each rank to a hwthread, core, l3cache, numa, socket...",
     NULL},
    {"--map-by", "LEVEL[:PE=N]", set_map_level, "Deal ranks out by such a level, by node, or ppr:N:LEVEL.",
     NULL},
};

const struct option_group placement_options = {"Placement", known, LENGTH_OF(known), choose_bind_level};
