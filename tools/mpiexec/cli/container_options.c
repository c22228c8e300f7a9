/* Options for pods and containers, which come up in any order. */
#include <ctype.h>
#include <limits.h>

#include "base/siphash.h"
#include "mpiexec/cli/parser.h"
#include "mpiexec/common/text.h"

#define INDEX_VARIABLE "JOB_COMPLETION_INDEX"

/* The timeout leaves time to pull a large image. */
enum { DEFAULT_START_TIMEOUT = 600, SHORTEST_SECRET = 16 };

static bool has_index;
static bool has_start_timeout;

/* HOST, HOST:PORT, an address of IPv6, or [ADDRESS]:PORT. */
static void set_address(struct parser *parser)
{
    struct rendezvous *rendezvous = &parser->options->rendezvous;
    const char *value = take_value(parser);
    const char *bracket = value[0] == '[' ? strchr(value, ']') : NULL;
    const char *colon = strchr(bracket ? bracket : value, ':');
    if (!bracket && colon != strrchr(value, ':'))
        colon = NULL;
    const char *start = value + (bracket != NULL);
    const char *end = bracket ? bracket : colon ? colon : value + strlen(value);
    if (end == start || (colon && !parse_integer(colon + 1, 1, UINT16_MAX, &rendezvous->port)))
        quit(STATUS_USAGE, "%s needs HOST or HOST:PORT, not \"%s\"", parser->typed, value);
    free(rendezvous->host);
    rendezvous->host = format_text("%.*s", (int)(end - start), start);
}

static void set_count(struct parser *parser)
{
    int count = take_count(parser);
    if (count >= HOST_LIMIT)
        quit(STATUS_USAGE, "%s must be below %d", parser->typed, HOST_LIMIT);
    parser->options->rendezvous.count = count;
}

static int parse_from_zero(const char *source, const char *value)
{
    int number;
    if (!parse_integer(value, 0, INT_MAX, &number))
        quit(STATUS_USAGE, "%s needs a number from 0 on, not \"%s\"", source, value);
    return number;
}

static void set_index(struct parser *parser)
{
    parser->options->rendezvous.index = parse_from_zero(parser->typed, take_value(parser));
    has_index = true;
}

static void set_start_timeout(struct parser *parser)
{
    parser->options->start_timeout = parse_from_zero(parser->typed, take_value(parser));
    has_start_timeout = true;
}

/* The file may hold any bytes. What an editor adds around them does not count. */
static void read_secret(struct parser *parser)
{
    const char *path = take_value(parser);
    struct writer file = read_whole_file(path);
    const uint8_t *start = (const uint8_t *)skip_byte_order_mark((const char *)file.bytes);
    const uint8_t *end = file.bytes + file.length;
    while (start < end && isspace(*start))
        start++;
    while (start < end && isspace(end[-1]))
        end--;
    if (end - start < SHORTEST_SECRET)
        quit(STATUS_USAGE, "the secret in %s has fewer than %d bytes; make one with `openssl rand -hex 32`",
             path, SHORTEST_SECRET);
    free(parser->options->rendezvous.secret);
    FILE *text = text_open(&parser->options->rendezvous.secret);
    while (start < end)
        fprintf(text, "%02x", *start++);
    text_close(text);
    free(file.bytes);
}

static uint64_t hash_programs(const struct job_spec *spec)
{
    struct writer all = {0};
    for (int i = 0; i < spec->count; i++)
        put_words(&all, &spec->apps[i].words);
    require(!all.failed, "get memory");
    struct token hash = siphash((struct token){0}, all.bytes, all.length);
    free(all.bytes);
    uint64_t half;
    memcpy(&half, &hash, sizeof half);
    return half;
}

static void complete_rendezvous(struct rendezvous *rendezvous, const struct job_spec *spec)
{
    if (!rendezvous->host || !rendezvous->count || !rendezvous->secret)
        quit(STATUS_USAGE,
             "a job with an mpiexec in each container needs --rendezvous, --nnodes and --secret-file");
    const char *index = allocation_variable(INDEX_VARIABLE);
    if (!has_index)
        rendezvous->index = index ? parse_from_zero(INDEX_VARIABLE, index) : ANY_INDEX;
    if (rendezvous->index >= rendezvous->count)
        quit(STATUS_USAGE, "%s is %d, but must be below --nnodes, which is %d",
             has_index ? "--node-rank" : INDEX_VARIABLE, rendezvous->index, rendezvous->count);
    rendezvous->programs = hash_programs(spec);
}

static void finish(struct parser *parser)
{
    struct options *options = parser->options;
    struct rendezvous *rendezvous = &options->rendezvous;
    if (rendezvous->host || rendezvous->count || rendezvous->secret || has_index)
        complete_rendezvous(rendezvous, parser->spec);
    if (!has_start_timeout && (rendezvous->host || allocation_is_kubernetes()))
        options->start_timeout = DEFAULT_START_TIMEOUT;
}

static const struct known_option known[] = {
    {"--rendezvous", "HOST[:PORT]", set_address,
     "Form one job with the other mpiexecs that meet at this one.", NULL},
    {"--nnodes", "N", set_count, "The number of those mpiexecs, with the first.", NULL},
    {"--node-rank", "INDEX", set_index, "This one's place among them (JOB_COMPLETION_INDEX).", NULL},
    {"--secret-file", "FILE", read_secret, "The secret that they share.", NULL},
    {"--start-timeout", "SECONDS", set_start_timeout, "Wait this long for hosts that are not up yet.", NULL},
};

const struct option_group container_options = {"Pods and containers", known, LENGTH_OF(known), finish};
