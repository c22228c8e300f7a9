/* Turns other MPIs' choice of interfaces and ports into Dunlin's settings. A setting that is given wins. */
#include "mpiexec/cli/parameters.h"

#define INTERFACES "DUNLIN_TCP_INTERFACES"
#define PORTS "DUNLIN_PORTS"

enum { LEAST_OPEN_MPI_PORT = 1024 };

static void set_interfaces(struct parser *parser)
{
    words_set(&parser->options->environment, INTERFACES, take_value(parser));
}

static void set_setting(struct parser *parser, const char *name, char *value)
{
    words_set(&parser->options->environment, name, value);
    free(value);
}

static void choose_interfaces(struct parser *parser)
{
    if (find_mca(parser, "btl_tcp_if_include") || find_variable(parser, "HYDRA_IFACE I_MPI_HYDRA_IFACE"))
        set_interfaces(parser);
    else if (find_mca(parser, "btl_tcp_if_exclude"))
        set_setting(parser, INTERFACES, format_text("^%s", take_value(parser)));
}

static int read_port_number(struct parser *parser, const char *names, int otherwise)
{
    const char *value = find_mca(parser, names);
    if (value && !parse_integer(value, 1, UINT16_MAX, &otherwise))
        quit(STATUS_USAGE, "%s needs a number from 1 to %d, not \"%s\"", parser->typed, UINT16_MAX, value);
    return otherwise;
}

/* Hydra writes 0:0 for any port. Of a list of ranges, the first is used. */
static void set_port_range(struct parser *parser)
{
    const char *range = take_value(parser);
    char *text = format_text("%.*s", (int)strcspn(range, ","), range);
    char *last = text;
    const char *first = strsep(&last, ":-");
    int from;
    int to;
    if (!parse_integer(first, 0, UINT16_MAX, &from) ||
        !parse_integer(last ? last : first, from, UINT16_MAX, &to))
        quit(STATUS_USAGE, "%s needs a range of ports, as in 20000:20100, not \"%s\"", parser->typed, range);
    if (from > 0)
        set_setting(parser, PORTS, format_text("%d-%d", from, to));
    free(text);
}

/* A range for ranks wins over one for the launcher, which may be too narrow for them. */
static void choose_ports(struct parser *parser)
{
    int first = read_port_number(parser, "btl_tcp_port_min_v4 btl_tcp_port_min_v6", 0);
    int count = read_port_number(parser, "btl_tcp_port_range_v4 btl_tcp_port_range_v6", 0);
    if (first || count) {
        first = first ? first : LEAST_OPEN_MPI_PORT;
        int last = (int)minimum(count ? first + count - 1 : UINT16_MAX, UINT16_MAX);
        set_setting(parser, PORTS, format_text("%d-%d", first, last));
    } else if (find_variable(parser, "MPIR_CVAR_CH3_PORT_RANGE MPICH_PORT_RANGE MPIEXEC_PORT_RANGE "
                                     "MPIEXEC_PORTRANGE I_MPI_PORT_RANGE") ||
               find_mca(parser, "oob_tcp_dynamic_ipv4_ports oob_tcp_static_ipv4_ports "
                                "oob_tcp_dynamic_ipv6_ports oob_tcp_static_ipv6_ports")) {
        set_port_range(parser);
    }
}

static void choose_network(struct parser *parser)
{
    if (!find_variable(parser, INTERFACES " DUNLIN_INTERFACES"))
        choose_interfaces(parser);
    if (!find_variable(parser, PORTS))
        choose_ports(parser);
}

static const struct known_option known[] = {
    {"-iface", "NAME,...", set_interfaces, "Use only these interfaces or subnets for TCP.", NULL},
};

const struct option_group network_options = {"Network", known, LENGTH_OF(known), choose_network};
