/* Open MPI's and Hydra's options for mapping, ranking and binding.
 *
 * Open MPI 4 and Hydra deal ranks out to a host's sockets in turn, and Open MPI 5 gives each socket
 * consecutive ones. The first holds unless a word shows that the line was written for Open MPI 5.
 */
#include <ctype.h>

#include "mpiexec/allocation/host_file.h"
#include "mpiexec/cli/placement_request.h"
#include "mpiexec/common/text.h"
#include "mpiexec/placement/rank_file.h"

#define LEVEL_WORDS "hwthread, core, l1cache, l2cache, l3cache, numa and socket"

/* The words of these options, after those that name a level. */
enum word {
    SLOT = LEVELS,
    NODE,
    PACKAGE,
    PPR,
    SEQUENTIAL,
    RANK_FILE,
    PE_LIST,
    NONE,
    ROUND_ROBIN,
    USER,
    CPU_LIST,
    FILL,
    SPAN,
    PE,
    FILE_NAME,
    OVERSUBSCRIBE,
    NO_OVERSUBSCRIBE,
    NO_LOCAL,
    HWT_CPUS,
    CORE_CPUS,
    ORDERED,
    IF_SUPPORTED,
    REPORT,
    DISPLAY,
    DO_NOT_LAUNCH,
    OVERLOAD,
    NO_OVERLOAD,
    IGNORED,
    DEVICE,
    WORDS,
    UNKNOWN = WORDS
};

static const char *const spellings[WORDS] = {
    [LEVEL_HOST] = "machine board",
    [LEVEL_SOCKET] = "socket sockets",
    [LEVEL_NUMA] = "numa",
    [LEVEL_L3] = "l3cache l3dcache l3ucache l3icache",
    [LEVEL_L2] = "l2cache l2dcache l2ucache l2icache",
    [LEVEL_L1] = "l1cache l1dcache l1ucache l1icache",
    [LEVEL_CORE] = "core cores",
    [LEVEL_HWTHREAD] = "hwthread hwthreads",
    [SLOT] = "slot",
    [NODE] = "node",
    [PACKAGE] = "package",
    [PPR] = "ppr",
    [SEQUENTIAL] = "seq sequential",
    [RANK_FILE] = "rankfile",
    [PE_LIST] = "pe-list",
    [NONE] = "none",
    [ROUND_ROBIN] = "rr",
    [USER] = "user",
    [CPU_LIST] = "cpu-list cpulist",
    [FILL] = "fill",
    [SPAN] = "span",
    [PE] = "pe",
    [FILE_NAME] = "file",
    [OVERSUBSCRIBE] = "oversubscribe",
    [NO_OVERSUBSCRIBE] = "nooversubscribe",
    [NO_LOCAL] = "nolocal",
    [HWT_CPUS] = "hwtcpus",
    [CORE_CPUS] = "corecpus",
    [ORDERED] = "ordered",
    [IF_SUPPORTED] = "if-supported",
    [REPORT] = "report",
    [DISPLAY] = "display displaydevel",
    [DO_NOT_LAUNCH] = "donotlaunch",
    [OVERLOAD] = "overload-allowed",
    [NO_OVERLOAD] = "no-overload",
    [IGNORED] = "inherit noinherit donotresolve",
    [DEVICE] = "dist distance gpu pci ib en eth hfi hsn",
};

#define WORD(word) (UINT64_C(1) << (word))
#define ANY_OVERLOAD (WORD(OVERLOAD) | WORD(NO_OVERLOAD))
#define ANY_LEVEL ((WORD(LEVELS) - 1) | WORD(PACKAGE))

/* One of the three options. */
struct directive {
    bool is_given;
    enum word word;
    int number; /* after a colon, or 0 */
};

static struct {
    struct directive map;
    struct directive rank;
    struct directive bind;
    uint64_t modifiers; /* of --map-by and --bind-to */
    uint64_t rank_modifiers;
    int ranks_per_object;
    int cpus_per_rank;
    const char *cpu_set;
    const char *file;
    bool is_for_version_5;
    bool has_all_options; /* what comes now is a parameter */
} request;

static bool maps_by_object(void)
{
    return request.map.is_given && request.map.word > (enum word)LEVEL_HOST && request.map.word < SLOT;
}

const char *keep_text(char *text)
{
    static struct words kept;
    words_take(&kept, text);
    return text;
}

void require_same_placement(const struct parser *parser, enum subject subject, const char *value)
{
    static struct {
        int program; /* the first that gave any */
        struct words values;
    } given[SUBJECTS];
    struct words *values = &given[subject].values;
    if (request.has_all_options)
        return;
    if (values->count == 0 || given[subject].program == parser->spec->count) {
        given[subject].program = parser->spec->count;
        words_add(values, value);
        return;
    }
    for (int i = 0; i < values->count; i++)
        if (strcasecmp(values->items[i], value) == 0)
            return;
    quit(STATUS_USAGE,
         "%s: the programs of a job share one placement, so %s cannot follow an earlier program's %s; "
         "%s",
         parser->typed, value, values->items[0],
         subject == GPUS ? "set " GPU_VARIABLE " with -env"
                         : "give each rank its host and cores with one --rankfile");
}

/* As in Open MPI, a word may be cut short while it stays the only one. Hydra numbers devices, as in "gpu1".
 */
static enum word find_word(const char *typed, uint64_t allowed)
{
    enum word found = UNKNOWN;
    int matches = 0;
    size_t length = strlen(typed);
    for (enum word word = 0; word < WORDS && length > 0; word++) {
        bool is_match = false;
        for (const char *next = spellings[word]; (allowed & WORD(word)) && *next; next += strspn(next, " ")) {
            size_t size = strcspn(next, " ");
            if (strncasecmp(typed, next, size) == 0 &&
                (!typed[size] || (word == DEVICE && isdigit(typed[size]))))
                return word;
            is_match |= length < size && strncasecmp(typed, next, length) == 0;
            next += size;
        }
        found = is_match ? word : found;
        matches += is_match;
    }
    return matches == 1 ? found : UNKNOWN;
}

static enum word take_word(const struct parser *parser, const char *typed, uint64_t allowed,
                           const char *choices)
{
    enum word word = find_word(typed ? typed : "", allowed | (allowed & ANY_LEVEL ? WORD(DEVICE) : 0));
    if (word == DEVICE)
        quit(STATUS_USAGE,
             "%s %s is not supported; use --bind-to numa. Each rank then takes the nearest network card, and "
             "with "
             "--gpu-bind closest the nearest GPU",
             parser->typed, typed);
    if (word == UNKNOWN)
        quit(STATUS_USAGE, "%s: \"%s\" is none of %s", parser->typed, typed ? typed : "", choices);
    /* Open MPI 4 has --use-hwthread-cpus too, so only the user's own words count. */
    bool is_typed = !parser->known->info_key || strstr(parser->known->info_key, "%s");
    request.is_for_version_5 |= is_typed && (word == PACKAGE || word == HWT_CPUS || word == CORE_CPUS);
    return word == PACKAGE ? (enum word)LEVEL_SOCKET : word;
}

static int take_number(const struct parser *parser, const char *text, const char *form)
{
    int number;
    if (!text || !parse_integer(text, 1, RANK_LIMIT, &number))
        quit(STATUS_USAGE, "%s: write %s, with N from 1 to %d", parser->typed, form, RANK_LIMIT);
    return number;
}

static void set_cpu_set(const struct parser *parser, const char *list)
{
    if (!list || !cpu_mask_parse(&(struct cpu_mask){0}, list))
        quit(STATUS_USAGE, "%s needs numbers of cores, as in 0-3,8, not \"%s\"", parser->typed,
             list ? list : "");
    request.cpu_set = keep_text(copy_unless_empty(list));
}

/* The option's value, or the one that it stands for. From malloc. Any program may add a switch such as
 * --oversubscribe for the job. */
static char *take_directive(struct parser *parser, enum subject subject)
{
    const char *meaning = parser->known->info_key ? parser->known->info_key : "%s";
    const char *gap = strstr(meaning, "%s");
    char *text =
        gap ? format_text("%.*s%s%s", (int)(gap - meaning), meaning, take_value(parser), gap + strlen("%s"))
            : format_text("%s", meaning);
    if (text[0] != ':' || strchr(text, '='))
        require_same_placement(parser, subject, text);
    return text;
}

/* Open MPI 4 also has commas between them. Hydra has a number there. */
static uint64_t take_modifiers(const struct parser *parser, char *rest, uint64_t allowed, const char *choices,
                               struct directive *directive)
{
    uint64_t modifiers = 0;
    while (rest && *rest) {
        bool has_list = strncasecmp(rest, "pe-list=", strlen("pe-list=")) == 0;
        bool has_path = strncasecmp(rest, "file=", strlen("file=")) == 0;
        char *value = strsep(&rest, has_list || has_path ? ":" : ":,");
        const char *name = strsep(&value, "=");
        if (directive && parse_integer(name, 1, RANK_LIMIT, &directive->number))
            continue;
        enum word word = take_word(parser, name, allowed, choices);
        modifiers |= WORD(word);
        if (word == PE)
            request.cpus_per_rank = take_number(parser, value, "PE=N");
        else if (word == PE_LIST)
            set_cpu_set(parser, value);
        else if (word == FILE_NAME)
            request.file = keep_text(format_text("%s", value ? value : ""));
    }
    return modifiers;
}

/* Ranks for each host take the place of its slots, as with -ppn. */
static void take_pattern(struct parser *parser, char **rest)
{
    int count = take_number(parser, strsep(rest, ":"), "ppr:N:LEVEL");
    if (!*rest)
        quit(STATUS_USAGE, "%s: write ppr:N:LEVEL", parser->typed);
    if (memchr(*rest, ',', strcspn(*rest, ":")))
        quit(STATUS_USAGE, "%s: several patterns are not supported; write one, or use --rankfile",
             parser->typed);
    enum word word = take_word(parser, strsep(rest, ":"), ANY_LEVEL | WORD(NODE), "node, " LEVEL_WORDS);
    if (word == NODE || word == (enum word)LEVEL_HOST) {
        parser->options->mapping.ranks_per_object = count;
        request.map = request.map.is_given ? request.map : (struct directive){true, SLOT, 0};
    } else {
        request.map = (struct directive){true, word, 0};
        request.ranks_per_object = count;
    }
}

void note_map_by(struct parser *parser)
{
    static const uint64_t modifiers = WORD(PE) | WORD(PE_LIST) | WORD(FILE_NAME) | WORD(SPAN) |
                                      WORD(OVERSUBSCRIBE) | WORD(NO_OVERSUBSCRIBE) | WORD(NO_LOCAL) |
                                      WORD(HWT_CPUS) | WORD(CORE_CPUS) | WORD(ORDERED) | WORD(DISPLAY) |
                                      WORD(DO_NOT_LAUNCH) | ANY_OVERLOAD | WORD(IGNORED);
    char *text = take_directive(parser, MAPPING);
    char *rest = text;
    const char *first = memchr(text, '=', strcspn(text, ":")) ? "" : strsep(&rest, ":");
    if (*first) {
        uint64_t allowed =
            ANY_LEVEL | WORD(SLOT) | WORD(NODE) | WORD(PPR) | WORD(SEQUENTIAL) | WORD(RANK_FILE);
        enum word word =
            take_word(parser, first, allowed, LEVEL_WORDS ", nor of slot, node, ppr, seq and rankfile");
        request.ranks_per_object = 0;
        if (word == PPR)
            take_pattern(parser, &rest);
        else
            request.map = (struct directive){true, word, 0};
    }
    request.modifiers |= take_modifiers(parser, rest, modifiers,
                                        "PE=N, PE-LIST=CPUS, ORDERED, FILE=PATH, SPAN, HWTCPUS, CORECPUS, "
                                        "NOLOCAL, OVERSUBSCRIBE and NOOVERSUBSCRIBE",
                                        maps_by_object() ? &request.map : NULL);
    free(text);
}

void note_rank_by(struct parser *parser)
{
    char *text = take_directive(parser, RANKING);
    char *rest = text;
    enum word word =
        take_word(parser, strsep(&rest, ":"), ANY_LEVEL | WORD(SLOT) | WORD(NODE) | WORD(FILL) | WORD(SPAN),
                  LEVEL_WORDS ", nor of slot, node, fill and span");
    request.rank = (struct directive){true, word, 0};
    request.is_for_version_5 |= word == FILL || word == SPAN;
    request.rank_modifiers =
        WORD(word) | take_modifiers(parser, rest, WORD(SPAN) | WORD(FILL), "SPAN and FILL", NULL);
    free(text);
}

/* Hydra has commas between the ranks, and "+" between the CPUs of one. */
static void set_user_list(struct parser *parser, char *list)
{
    char *items;
    FILE *stream = text_open(&items);
    for (char *item = strsep(&list, ","); item; item = strsep(&list, ",")) {
        for (char *plus; (plus = strchr(item, '+'));)
            *plus = ',';
        if (!cpu_mask_parse(&(struct cpu_mask){0}, item))
            quit(STATUS_USAGE, "%s: write each rank's CPUs, as in user:0+1,2-3", parser->typed);
        fprintf(stream, "%s ", item);
    }
    text_close(stream);
    parser->options->binding.list = keep_text(items);
}

void note_bind_to(struct parser *parser)
{
    char *text = take_directive(parser, BINDING);
    char *rest = text;
    const char *first = strsep(&rest, ":");
    uint64_t allowed = ANY_LEVEL | WORD(NONE) | WORD(SLOT) | WORD(ROUND_ROBIN) | WORD(USER) | WORD(CPU_LIST);
    if (*first || !rest)
        request.bind =
            (struct directive){true, take_word(parser, first, allowed, LEVEL_WORDS ", nor none"), 0};
    if (*first && request.bind.word == USER)
        set_user_list(parser, rest ? rest : text + strlen(text));
    else
        request.modifiers |= take_modifiers(
            parser, rest,
            WORD(PE) | WORD(ORDERED) | WORD(IF_SUPPORTED) | WORD(REPORT) | ANY_OVERLOAD | WORD(IGNORED),
            "a number, OVERLOAD-ALLOWED, NO-OVERLOAD, IF-SUPPORTED and ORDERED", &request.bind);
    free(text);
}

void note_cpu_set(struct parser *parser)
{
    set_cpu_set(parser, take_value(parser));
    require_same_placement(parser, CPU_SET, request.cpu_set);
}

void note_rank_file(struct parser *parser)
{
    request.map = (struct directive){true, RANK_FILE, 0};
    request.ranks_per_object = 0;
    request.file = keep_text(format_text("%s", take_value(parser)));
    require_same_placement(parser, MAPPING, request.file);
}

void note_rank_map(struct parser *parser)
{
    parser->options->mapping.fixed_count = 0;
    const char *map = take_value(parser);
    require_same_placement(parser, MAPPING, map);
    const char *problem = rank_map_parse(&parser->options->mapping, map);
    if (problem)
        quit(STATUS_USAGE, "%s: %s", parser->typed, problem);
}

static bool has(enum word modifier)
{
    return request.modifiers & WORD(modifier);
}

static bool maps_by(enum word word)
{
    return request.map.is_given && request.map.word == word;
}

/* A parameter counts only if no option has set its subject. */
static const struct parameter {
    const char *(*find)(struct parser *parser, const char *names);
    const char *names;
    enum subject subject;
    void (*note)(struct parser *parser);
    const char *meaning; /* as an option's `info_key`; without "%s" the value is a truth value */
} parameters[] = {
    {find_mca, "rmaps_rank_file_path orte_rankfile", MAPPING, note_rank_file, "%s"},
    {find_mca, "rmaps_default_mapping_policy mapby", MAPPING, note_map_by, "%s"},
    {find_mca, "rmaps_base_mapping_policy rmaps_base_schedule_policy", MAPPING, note_map_by, "%s"},
    {find_mca, "rmaps_base_pattern rmaps_ppr_pattern", MAPPING, note_map_by, "ppr:%s"},
    {find_mca, "rmaps_base_n_pernode rmaps_ppr_n_pernode", MAPPING, note_map_by, "ppr:%s:node"},
    {find_mca, "rmaps_base_n_persocket rmaps_ppr_n_persocket", MAPPING, note_map_by, "ppr:%s:socket"},
    {find_mca, "rmaps_base_pernode rmaps_ppr_pernode", MAPPING, note_map_by, "ppr:1:node"},
    {find_mca, "rmaps_base_bynode", MAPPING, note_map_by, "node"},
    {find_mca, "rmaps_base_bycore", MAPPING, note_map_by, "core"},
    {find_mca, "rmaps_base_byslot", MAPPING, note_map_by, "slot"},
    {find_variable, "HYDRA_MAPPING", MAPPING, note_map_by, "%s"},
    {find_mca, "rmaps_default_ranking_policy rankby rmaps_base_ranking_policy", RANKING, note_rank_by, "%s"},
    {find_mca, "hwloc_default_binding_policy bindto hwloc_base_binding_policy", BINDING, note_bind_to, "%s"},
    {find_mca, "hwloc_base_bind_to_core", BINDING, note_bind_to, "core"},
    {find_mca, "hwloc_base_bind_to_socket", BINDING, note_bind_to, "socket"},
    {find_variable, "HYDRA_BINDING", BINDING, note_bind_to, "%s"},
    {find_mca, "hwloc_default_cpu_list hwloc_base_cpu_list hwloc_base_cpu_set hwloc_base_slot_list", CPU_SET,
     note_cpu_set, "%s"},
    {find_mca, "rmaps_base_cpus_per_proc rmaps_base_cpus_per_rank", WIDTH, note_map_by, ":PE=%s"},
    {find_mca, "hwloc_base_use_hwthreads_as_cpus", MODIFIER, note_map_by, ":HWTCPUS"},
    {find_mca, "rmaps_base_no_schedule_local", MODIFIER, note_map_by, ":NOLOCAL"},
    {find_mca, "rmaps_base_no_oversubscribe", MODIFIER, note_map_by, ":NOOVERSUBSCRIBE"},
    {find_mca, "rmaps_base_oversubscribe", MODIFIER, note_map_by, ":OVERSUBSCRIBE"},
    {find_mca, "rmaps_base_display_map rmaps_base_display_devel_map rmaps_base_display_diffable_map",
     MODIFIER, note_map_by, ":DISPLAY"},
    {find_mca, "hwloc_base_report_bindings", MODIFIER, note_bind_to, ":REPORT"},
};

static void read_parameter(struct parser *parser, const struct parameter *parameter)
{
    const bool is_set[] = {[MAPPING] = request.map.is_given,    [RANKING] = request.rank.is_given,
                           [BINDING] = request.bind.is_given,   [CPU_SET] = request.cpu_set != NULL,
                           [WIDTH] = request.cpus_per_rank > 0, [MODIFIER] = false};
    if (is_set[parameter->subject] || !parameter->find(parser, parameter->names))
        return;
    if (!strstr(parameter->meaning, "%s") && !take_truth(parser))
        return;
    parser->known = &(struct known_option){.value = "a value", .info_key = parameter->meaning};
    parameter->note(parser);
    parser->known = NULL;
    request.is_for_version_5 |= strstr(parser->typed, "_default_") != NULL;
}

static void read_parameters(struct parser *parser)
{
    request.has_all_options = true;
    int ranks_per_host = parser->options->mapping.ranks_per_object;
    for (size_t i = 0; i < LENGTH_OF(parameters); i++)
        read_parameter(parser, &parameters[i]);
    if (ranks_per_host)
        parser->options->mapping.ranks_per_object = ranks_per_host;
    const char *component = find_mca(parser, "rmaps");
    if (component && strcmp(component, "seq") == 0 && !request.map.is_given)
        request.map = (struct directive){true, SEQUENTIAL, 0};
}

static void read_rank_file(struct parser *parser)
{
    struct options *options = parser->options;
    if (!request.file)
        quit(STATUS_USAGE, "--map-by rankfile needs the file, as in rankfile:file=PATH");
    if (options->mapping.fixed)
        quit(STATUS_USAGE, "a rank file and -rankmap both say where the ranks run; leave one out");
    struct writer text = read_whole_file(request.file);
    const char *problem = rank_file_parse(&options->mapping, (char *)text.bytes, text.length);
    if (problem)
        quit(STATUS_USAGE, "%s: %s", request.file, problem);
    free(text.bytes);
    bool is_physical = find_mca(parser, "rmaps_rank_file_physical") && take_truth(parser);
    options->binding.kind = is_physical ? BIND_NUMBERS : BIND_SLOTS;
    options->binding.level = binding_cpu_level(&options->binding);
    options->binding.list = NULL;
}

static void read_sequence(struct options *options)
{
    options->mapping.counts_lines = true;
    if (!request.file)
        return;
    static struct host_list replaced;
    replaced = options->hosts;
    options->hosts = (struct host_list){0};
    const char *problem = host_file_read(&options->hosts, request.file);
    if (problem)
        quit(STATUS_USAGE, "%s", problem);
    host_file_copy_logins(&options->hosts, &replaced);
}

static enum level mapped_level(void)
{
    if (maps_by_object())
        return (enum level)request.map.word;
    return request.bind.is_given && request.bind.word < SLOT ? (enum level)request.bind.word : LEVEL_CORE;
}

/* The level whose objects --rank-by goes by. */
static enum level ranked_level(void)
{
    return request.rank.is_given && request.rank.word < SLOT ? (enum level)request.rank.word : mapped_level();
}

static struct turn choose_ranking(struct turn dealing)
{
    if (request.rank_modifiers & WORD(SPAN))
        return (struct turn){TURN_PER_OBJECT, ranked_level()};
    if (request.rank_modifiers & WORD(NODE))
        return (struct turn){TURN_PER_OBJECT, LEVEL_HOST};
    if (!request.rank.is_given && (maps_by(NODE) || (has(SPAN) && request.is_for_version_5)))
        return dealing;
    bool keeps_hosts_together =
        request.rank.is_given || has(SPAN) || (has(OVERSUBSCRIBE) && !maps_by(SEQUENTIAL));
    return (struct turn){keeps_hosts_together ? TURN_ALL : TURN_UNSET, LEVEL_HOST};
}

static void apply_mapping(struct mapping *mapping)
{
    if (request.ranks_per_object && !mapping->ranks_per_object) {
        mapping->ranks_per_object = request.ranks_per_object;
        mapping->object = (enum level)request.map.word;
    }
    struct cpu_mask listed = {0};
    if (request.cpu_set && cpu_mask_parse(&listed, request.cpu_set))
        mapping->most_per_host = (int)maximum(cpu_mask_count(&listed) / maximum(request.cpus_per_rank, 1), 1);
    mapping->cpus_per_rank = request.cpus_per_rank;
    mapping->cpu_group = maps_by_object() ? mapped_level() : LEVEL_HOST;
    mapping->counts_hwthreads = has(HWT_CPUS) || (request.cpus_per_rank && request.bind.is_given &&
                                                  request.bind.word == (enum word)LEVEL_HWTHREAD);
    mapping->avoids_own_host = has(NO_LOCAL);
    mapping->spreads_excess = has(OVERSUBSCRIBE) && !mapping->ranks_per_object;
    mapping->has_one_round = !has(OVERSUBSCRIBE) && (has(NO_OVERSUBSCRIBE) || mapping->object != LEVEL_HOST);
    mapping->fills_own_host = request.map.is_given || request.cpus_per_rank || request.cpu_set ||
                              has(HWT_CPUS) || has(NO_OVERSUBSCRIBE);
    if (maps_by(NODE) || (has(SPAN) && maps_by_object()))
        mapping->dealing = (struct turn){TURN_PER_OBJECT, maps_by(NODE) ? LEVEL_HOST : mapped_level()};
    mapping->ranking = choose_ranking(mapping->dealing);
}

static enum local_order choose_order(void)
{
    if (request.rank_modifiers & WORD(FILL))
        return RANKS_FILL;
    if (request.rank.is_given)
        return request.rank.word == SLOT || request.rank.word == NODE ? RANKS_AS_MAPPED : RANKS_TAKE_TURNS;
    return request.is_for_version_5 && !has(SPAN) && !maps_by(NODE) ? RANKS_FILL : RANKS_AS_MAPPED;
}

/* With PE=N the CPUs are what a rank is bound to, and they run on past the end of a core. */
static void bind_to_objects(struct binding *binding)
{
    bool has_level = request.bind.is_given && request.bind.word < SLOT;
    binding->kind = BIND_OBJECTS;
    binding->level = has_level               ? (enum level)request.bind.word
                     : request.cpus_per_rank ? binding_cpu_level(binding)
                                             : mapped_level();
    binding->width = (int)maximum(request.bind.number ? request.bind.number : request.cpus_per_rank, 1);
    binding->group_level = maps_by_object() ? mapped_level() : LEVEL_HOST;
    binding->group_width = (int)maximum(request.map.number, 1);
    binding->ranks_per_turn = request.ranks_per_object;
    if (request.cpus_per_rank > 1 && binding->group_level >= binding->level) {
        binding->group_level = LEVEL_HOST;
        binding->ranks_per_turn = 0;
    }
    binding->fills_objects = request.is_for_version_5 && request.map.is_given;
    binding->keeps_to_sockets = request.cpus_per_rank > 1 && binding->level >= LEVEL_CORE;
    binding->needs_width = binding->keeps_to_sockets && !has(OVERLOAD) && !has(OVERSUBSCRIBE);
    binding->forbids_overload = has(NO_OVERLOAD);
    binding->order = choose_order();
    binding->order_level = ranked_level();
    binding->is_optional |= !has_level && !request.cpus_per_rank && !request.ranks_per_object;
}

/* In Open MPI each rank gets the whole set, even with --bind-to core, unless the set is ordered. */
static void bind_to_cpu_set(struct binding *binding)
{
    binding->kind = BIND_NONE;
    if (!has(ORDERED))
        return;
    binding->kind = BIND_SLOTS;
    binding->level = binding_cpu_level(binding);
    binding->list = keep_text(itemize_numbers(request.cpu_set));
    binding->repeats_list = true;
}

static void apply_binding(struct binding *binding)
{
    enum word word = request.bind.is_given ? request.bind.word : SLOT;
    bool follows_mapping = maps_by_object() || request.cpus_per_rank > 0;
    if (word == CPU_LIST && !request.cpu_set)
        quit(STATUS_USAGE, "--bind-to cpu-list needs the cores, as in --cpu-list 0,2,5");
    if (word == NONE) {
        binding->kind = BIND_NONE;
    } else if (word == USER) {
        binding->kind = BIND_NUMBERS;
        binding->level = LEVEL_HWTHREAD;
    } else if (word == ROUND_ROBIN) {
        binding->kind = BIND_DOMAINS;
        binding->level = LEVEL_HWTHREAD;
        binding->width = 1;
        binding->layout = LAYOUT_PLATFORM;
    } else if (request.cpu_set &&
               (has(ORDERED) || word == CPU_LIST ||
                (!follows_mapping && (word == SLOT || word == (enum word)binding_cpu_level(binding))))) {
        bind_to_cpu_set(binding);
    } else if (word != SLOT || follows_mapping) {
        bind_to_objects(binding);
    }
}

bool apply_map_options(struct parser *parser)
{
    struct options *options = parser->options;
    struct binding *binding = &options->binding;
    read_parameters(parser);
    apply_mapping(&options->mapping);
    options->displays_map |= has(DISPLAY);
    options->is_dry_run |= has(DO_NOT_LAUNCH);
    binding->is_reported |= has(REPORT);
    binding->is_optional = has(IF_SUPPORTED);
    binding->counts_hwthreads = options->mapping.counts_hwthreads;
    binding->cpu_set = request.cpu_set;
    if (maps_by(SEQUENTIAL))
        read_sequence(options);
    if (maps_by(RANK_FILE))
        read_rank_file(parser);
    if (!maps_by(RANK_FILE) || (request.bind.is_given && request.bind.word == NONE))
        apply_binding(binding);
    return binding->kind != BIND_SHARES;
}
