/* Intel MPI's variables for pinning, and its options that stand for them. */
#include <ctype.h>

#include "mpiexec/cli/placement_request.h"
#include "mpiexec/placement/cpu_lists.h"

#define FOR_LISTS "write the CPUs out, as in I_MPI_PIN_PROCESSOR_LIST=0,8,1,9"

int position_in(const char *word, const char *words)
{
    for (int position = 0; *words; position++) {
        size_t length = strcspn(words, " ");
        if (length == strlen(word) && strncasecmp(word, words, length) == 0)
            return position;
        words += length + (words[length] == ' ');
    }
    return -1;
}

static int choose(const struct parser *parser, const char *word, const char *words)
{
    int position = position_in(word, words);
    if (position < 0)
        quit(STATUS_USAGE, "%s: \"%s\" is none of: %s", parser->typed, word, words);
    return position;
}

char *itemize_numbers(const char *list)
{
    char *items;
    FILE *stream = text_open(&items);
    bool is_good;
    do {
        int first = 0;
        int last = -1;
        if (starts_with(list, "-1")) {
            fputs(UNBOUND_ITEM " ", stream);
            list += strlen("-1");
            is_good = true;
        } else {
            is_good = parse_range(&list, &first, &last) && last < CPU_LIMIT;
        }
        for (int number = first; is_good && number <= last; number++)
            fprintf(stream, "%d ", number);
    } while (is_good && *list++ == ',');
    text_close(stream);
    if (is_good && !list[-1])
        return items;
    free(items);
    return NULL;
}

static void set_list(struct binding *binding, char *items)
{
    binding->kind = BIND_NUMBERS;
    binding->level = LEVEL_HWTHREAD;
    binding->list = keep_text(items);
    binding->repeats_list = true;
}

static bool parse_hex_mask(const char *digits, struct cpu_mask *mask)
{
    digits += strncasecmp(digits, "0x", 2) == 0 ? 2 : 0;
    size_t length = strlen(digits);
    if (length > CPU_LIMIT / 4 || strspn(digits, "0123456789abcdefABCDEF") < length)
        return false;
    for (size_t i = 0; i < length; i++) {
        long value = strtol((char[]){digits[length - 1 - i], '\0'}, NULL, 16);
        for (int bit = 0; bit < 4; bit++)
            if (value >> bit & 1)
                cpu_mask_add(mask, 4 * (int)i + bit);
    }
    return cpu_mask_count(mask) > 0;
}

/* As in "[0f,f0]". */
static void set_masks(const struct parser *parser, struct binding *binding, const char *value)
{
    size_t length = strlen(value);
    char *copy = format_text("%.*s", value[length - 1] == ']' ? (int)length - 2 : 0, value + 1);
    char *items;
    FILE *stream = text_open(&items);
    for (char *rest = copy, *digits; (digits = strsep(&rest, ","));) {
        struct cpu_mask mask = {0};
        if (!parse_hex_mask(digits + strspn(digits, " "), &mask))
            quit(STATUS_USAGE, "%s needs hexadecimal masks, as in [0f,f0], not \"%s\"", parser->typed, value);
        char *list = cpu_mask_format(&mask);
        fprintf(stream, "%s ", list);
        free(list);
    }
    text_close(stream);
    set_list(binding, items);
    free(copy);
}

static void set_domains(struct binding *binding, enum level level, int width)
{
    binding->kind = BIND_DOMAINS;
    binding->level = level;
    binding->width = width;
}

/* 0, for an equal part of the host, if it is not set. A list gives the threads of nested teams. */
static int count_openmp_threads(struct parser *parser)
{
    int threads = 0;
    const char *value = find_variable(parser, "OMP_NUM_THREADS");
    char *first = format_text("%.*s", value ? (int)strcspn(value, ",") : 0, value ? value : "");
    if (value && !parse_integer(first, 1, CPU_LIMIT, &threads))
        quit(STATUS_USAGE, "I_MPI_PIN_DOMAIN=omp needs a number in OMP_NUM_THREADS, not \"%s\"", value);
    free(first);
    return threads;
}

static void take_domain(struct parser *parser, struct binding *binding)
{
    static const char shapes[] = "auto omp core cell socket sock numa node cache1 cache2 cache3 cache";
    static const enum level levels[] = {LEVEL_HWTHREAD, LEVEL_HWTHREAD, LEVEL_CORE, LEVEL_HWTHREAD,
                                        LEVEL_SOCKET,   LEVEL_SOCKET,   LEVEL_NUMA, LEVEL_HOST,
                                        LEVEL_L1,       LEVEL_L2,       LEVEL_L3,   LEVEL_L3};
    enum { AUTO, OMP };
    const char *value = take_value(parser);
    if (value[0] == '[') {
        set_masks(parser, binding, value);
        return;
    }
    char *shape = format_text("%s", value);
    char *layout = shape;
    strsep(&layout, ":");
    int size = 0;
    int index = parse_integer(shape, 1, CPU_LIMIT, &size) ? AUTO : choose(parser, shape, shapes);
    if (layout && index <= OMP)
        binding->layout = choose(parser, layout, "compact platform scatter");
    set_domains(binding, levels[index],
                index == OMP    ? count_openmp_threads(parser)
                : index == AUTO ? size
                                : 1);
    free(shape);
}

static enum domain_order parse_order(const struct parser *parser, const char *word)
{
    return choose(parser, word, "bunch compact range scatter spread");
}

/* As in "allcores:map=scatter". With a map each rank gets one CPU, and without one an equal part of the set.
 */
static void take_processor_set(const struct parser *parser, struct binding *binding, const char *value)
{
    enum { ALL_CORES, ALL, ALL_SOCKETS };
    bool has_set = !memchr(value, '=', strcspn(value, ":"));
    char *set = format_text("%.*s", has_set ? (int)strcspn(value, ":") : 0, value);
    const char *rest = value + strlen(set) + (value[strlen(set)] == ':');
    int index = *set ? choose(parser, set, "allcores all allsocks allsockets") : ALL_CORES;
    free(set);
    if (*rest && !starts_with(rest, "map="))
        quit(STATUS_USAGE, "%s: grain, shift and offsets are not supported; " FOR_LISTS, parser->typed);
    if (*rest)
        binding->domain_order = parse_order(parser, rest + strlen("map="));
    set_domains(binding, index >= ALL_SOCKETS ? LEVEL_SOCKET : LEVEL_HWTHREAD, *rest || index >= ALL_SOCKETS);
    binding->uses_first_threads |= index == ALL_CORES;
}

static void take_processor_list(struct parser *parser, struct binding *binding)
{
    const char *value = take_value(parser);
    if (!isdigit((unsigned char)value[0]) && value[0] != '-') {
        take_processor_set(parser, binding, value);
        return;
    }
    char *items = itemize_numbers(value);
    if (!items)
        quit(STATUS_USAGE, "%s needs numbers of CPUs, as in 0-3,8, not \"%s\"", parser->typed, value);
    set_list(binding, items);
}

static void read_pinning(struct parser *parser, struct binding *binding)
{
    if (find_variable(parser, "I_MPI_PIN") && !take_truth(parser)) {
        binding->kind = BIND_NONE;
        return;
    }
    if (find_variable(parser, "I_MPI_PIN_PROCESSOR_EXCLUDE_LIST")) {
        binding->excluded = keep_text(copy_unless_empty(take_value(parser)));
        if (!cpu_mask_parse(&(struct cpu_mask){0}, binding->excluded))
            quit(STATUS_USAGE, "%s needs numbers of CPUs, as in 0-3,8, not \"%s\"", parser->typed,
                 binding->excluded);
    }
    if (find_variable(parser, "I_MPI_PIN_CELL I_MPI_PIN_UNIT"))
        binding->uses_first_threads = choose(parser, take_value(parser), "unit core");
    if (find_variable(parser, "I_MPI_PIN_ORDER")) {
        binding->domain_order = parse_order(parser, take_value(parser));
        set_domains(binding, LEVEL_HWTHREAD, 0);
    }
    if (find_variable(parser, "I_MPI_PIN_DOMAIN I_MPI_PIN_DOM"))
        take_domain(parser, binding);
    else if (find_variable(parser, "I_MPI_PIN_PROCESSOR_LIST I_MPI_PIN_PROCS"))
        take_processor_list(parser, binding);
}

/* -env can give each program its own. */
void apply_pin_variables(struct parser *parser)
{
    struct options *options = parser->options;
    struct job_spec *spec = parser->spec;
    options->program_bindings = allocate(spec->count, sizeof *options->program_bindings);
    for (int i = 0; i < spec->count; i++) {
        struct job_spec one = {.apps = &spec->apps[i], .count = 1};
        options->program_bindings[i] = options->binding;
        parser->spec = &one;
        read_pinning(parser, &options->program_bindings[i]);
        parser->spec = spec;
    }
    options->binding = options->program_bindings[0];
}

/* As in Intel MPI, a scheduler's placement wins unless another variable says otherwise. */
void apply_per_host_variable(struct parser *parser)
{
    struct mapping *mapping = &parser->options->mapping;
    bool respects_scheduler =
        !find_variable(parser, "I_MPI_JOB_RESPECT_PROCESS_PLACEMENT") || take_truth(parser);
    if (mapping->ranks_per_object || (parser->options->allocation.scheduler && respects_scheduler))
        return;
    const char *value = find_variable(parser, "I_MPI_PERHOST");
    int position = value ? position_in(value, "all allcores") : -1;
    if (position >= 0)
        mapping->object = position == 0 ? LEVEL_HWTHREAD : LEVEL_CORE;
    if (value)
        mapping->ranks_per_object = position >= 0 ? 1 : take_count(parser);
}

static void set_property(struct parser *parser, const char *name, const char *value)
{
    static const char *const variables[] = {"I_MPI_PIN", "I_MPI_PIN_CELL", "I_MPI_PIN_DOMAIN",
                                            "I_MPI_PIN_ORDER", "I_MPI_PIN_PROCESSOR_LIST"};
    enum { DOMAIN = 2, MAP = 4 };
    if (strcmp(name, "offset") == 0)
        quit(STATUS_USAGE, "%s: offset is not supported; " FOR_LISTS, parser->typed);
    int index = choose(parser, name, "pin cell domain order map");
    char *text = format_text("%s%s", index == MAP && isalpha((unsigned char)value[0]) ? "map=" : "", value);
    words_set(&parser->variables, variables[value[0] == '[' ? DOMAIN : index], text);
    free(text);
}

/* As in "domain=omp;order=compact". Old versions of Hydra wrote -binding for -bind-to. */
void note_pin_properties(struct parser *parser)
{
    const char *properties = take_value(parser);
    if (!strchr(properties, '=')) {
        parser->attached = properties;
        note_bind_to(parser);
        return;
    }
    require_same_placement(parser, BINDING, properties);
    char *copy = format_text("%s", properties);
    char *rest;
    for (char *value = strtok_r(copy, "; ", &rest); value; value = strtok_r(NULL, "; ", &rest)) {
        const char *name = strsep(&value, "=");
        set_property(parser, name, value ? value : "");
    }
    free(copy);
}

/* "list:0-1:2,3" has colons between the ranks, where Hydra's "user:" has commas. */
void set_cpu_bind(struct parser *parser)
{
    char *value = format_text("%s", take_value(parser));
    bool is_list = starts_with(value, "list:");
    for (char *next = value + strlen("list:"); is_list && *next; next++)
        *next = (char)(*next == ':' ? ',' : *next == ',' ? '+' : *next);
    parser->attached =
        keep_text(is_list ? format_text("user:%s", value + strlen("list:")) : format_text("%s", value));
    note_bind_to(parser);
    free(value);
}
