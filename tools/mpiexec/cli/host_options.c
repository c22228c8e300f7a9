#include "mpiexec/cli/parser.h"
#include "mpiexec/common/text.h"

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

static const struct known_option known[] = {
    {"-host -hosts -H", "HOST[:SLOTS],...", add_hosts, "Run them on these hosts.", NULL},
    {"-f --hostfile -machinefile", "FILE", add_host_file, "Read the hosts from a file.", NULL},
    {"--ssh -launcher-exec", "COMMAND", set_remote_shell, "Reach other hosts with this command.", NULL},
    {"--fanout", "N", set_fanout, "Let each host start at most N others by ssh (32).", NULL},
};

const struct option_group host_options = {"Hosts", known, LENGTH_OF(known), NULL};
