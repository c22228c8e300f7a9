#include "mpiexec/cli/placement_request.h"

#define FOR_MEMORY                                                                                           \
    "memory comes from the NUMA node of the CPU that first touches it; for another policy, put numactl "     \
    "before the program"

static void set_ranks_per_host(struct parser *parser)
{
    parser->options->mapping.ranks_per_object = parser->known->value[0] ? take_count(parser) : 1;
    char *pattern = format_text("ppr:%d:node", parser->options->mapping.ranks_per_object);
    require_same_placement(parser, MAPPING, pattern);
    free(pattern);
}

static void report_bindings(struct parser *parser)
{
    parser->options->binding.is_reported = true;
}

static void display_map(struct parser *parser)
{
    parser->options->displays_map = true;
}

static void make_dry_run(struct parser *parser)
{
    parser->options->is_dry_run = true;
}

/* The map also shows the allocation's hosts, and their CPUs. */
static void display(struct parser *parser)
{
    char *copy = format_text("%s", take_value(parser));
    char *rest = copy;
    for (char *word; (word = strsep(&rest, ","));) {
        if (strchr(word, ':'))
            quit(STATUS_USAGE, "%s: there is one format, so leave out \"%s\"", parser->typed,
                 strchr(word, ':'));
        word[strcspn(word, "=")] = '\0';
        if (position_in(word, "bind binding bindings") >= 0)
            report_bindings(parser);
        else if (position_in(word, "map map-devel alloc allocation topo cpus") >= 0)
            display_map(parser);
        else
            quit(STATUS_USAGE, "%s needs map or bindings, not \"%s\"", parser->typed, word);
    }
    free(copy);
}

static void set_gpu_binding(struct parser *parser)
{
    const char *word = take_value(parser);
    require_same_placement(parser, GPUS, word);
    parser->options->binding.takes_nearest_gpu = strcmp(word, "closest") == 0;
    if (!parser->options->binding.takes_nearest_gpu && strcmp(word, "none") != 0)
        quit(STATUS_USAGE, "%s needs closest or none, not \"%s\"", parser->typed, word);
}

static void set_gpus_per_rank(struct parser *parser)
{
    parser->attached = take_value(parser);
    require_same_placement(parser, GPUS, parser->attached);
    bool is_automatic = strcasecmp(parser->attached, "auto") == 0;
    parser->options->binding.gpus_per_rank = is_automatic ? 0 : take_count(parser);
    parser->attached = NULL;
}

static void check_memory_policy(struct parser *parser)
{
    const char *policy = take_value(parser);
    if (position_in(policy, "none firsttouch localalloc") < 0)
        quit(STATUS_USAGE, "%s %s is not supported; " FOR_MEMORY, parser->typed, policy);
}

static void refuse_variables(struct parser *parser)
{
    if (find_variable(parser, "HYDRA_MEMBIND I_MPI_HBW_POLICY I_MPI_BIND_NUMA") ||
        find_mca(parser, "hwloc_default_mem_alloc_policy hwloc_base_mem_alloc_policy"))
        check_memory_policy(parser);
    if (find_variable(parser, "I_MPI_OFFLOAD_CELL_LIST I_MPI_OFFLOAD_DEVICES I_MPI_OFFLOAD_DEVICE_LIST "
                              "I_MPI_OFFLOAD_DOMAIN I_MPI_OFFLOAD_DOMAIN_SIZE"))
        quit(STATUS_USAGE, "%s is not supported; use --gpu-bind closest, or -gpus-per-proc", parser->typed);
    if (find_mca(parser, "hwloc_use_topo_file hwloc_base_topo_file rmaps_base_topology"))
        quit(STATUS_USAGE, "%s is not supported; each host reads its own topology, which --dry-run shows",
             parser->typed);
}

static void finish(struct parser *parser)
{
    const struct binding *binding = &parser->options->binding;
    if (binding->takes_nearest_gpu && binding->gpus_per_rank > 1)
        quit(STATUS_USAGE,
             "--gpu-bind closest gives each rank one GPU; leave out either it or -gpus-per-proc");
    refuse_variables(parser);
    if (!apply_map_options(parser))
        apply_pin_variables(parser);
    apply_per_host_variable(parser);
}

static const struct known_option known[] = {
    {"-ppn -perhost -grr", "N", set_ranks_per_host, "Give each host N slots.", NULL},
    {"-rr", "", set_ranks_per_host, "Give each host one.", NULL},
    {"--map-by --mapby", "LEVEL[:PE=N]", note_map_by,
     "Deal ranks out by core, numa, socket, node, ppr:N:LEVEL...", NULL},
    {"--rank-by --rankby", "LEVEL", note_rank_by, "Number them by slot, node, fill, span or a level.", NULL},
    {"--bind-to --bindto", "LEVEL", note_bind_to, "Bind each to a hwthread, core, numa, socket..., or none.",
     NULL},
    {"--cpu-set --cpu-list --slot-list", "CORES", note_cpu_set, "Use only these cores.", NULL},
    {"--use-hwthread-cpus", "", note_map_by, "Count hardware threads in place of cores.", ":HWTCPUS"},
    {"--rankfile -rf", "FILE", note_rank_file, "Read each rank's host and cores from a file.", NULL},
    {"-rankmap", "HOST,...", note_rank_map, "Give each rank's host by its position.", NULL},
    {"--gpu-bind", "closest", set_gpu_binding, "Let each rank see only the GPU nearest to it.", NULL},
    {"-gpus-per-proc -g", "N", set_gpus_per_rank, "Let each rank see the next N GPUs.", NULL},
    {"--report-bindings", "", report_bindings, "Report each rank's CPUs as it starts.", NULL},
    {"--display-map --display-devel-map --display-diffable-map --display-allocation "
     "--display-devel-allocation --display-topo -print-rank-map",
     "", display_map, "Print the map before the job starts.", NULL},
    {"--display", "map,bindings", display, "Either of these.", NULL},
    {"--dry-run --do-not-launch", "", make_dry_run, "Draw the map, and start no rank.", NULL},
    {"-N --npernode", "N", note_map_by, "--map-by ppr:N:node", "ppr:%s:node"},
    {"--pernode", "", note_map_by, "--map-by ppr:1:node", "ppr:1:node"},
    {"--npersocket", "N", note_map_by, "--map-by ppr:N:socket", "ppr:%s:socket"},
    {"--ppr", "N:LEVEL", note_map_by, "--map-by ppr:N:LEVEL", "ppr:%s"},
    {"--bynode", "", note_map_by, "--map-by node", "node"},
    {"--byslot", "", note_map_by, "--map-by slot", "slot"},
    {"--bycore", "", note_map_by, "--map-by core", "core"},
    {"--bysocket", "", note_map_by, "--map-by socket", "socket"},
    {"--cpus-per-proc --cpus-per-rank", "N", note_map_by, "--map-by :PE=N", ":PE=%s"},
    {"--nolocal -skip-launch-node", "", note_map_by, "Run no rank on this host.", ":NOLOCAL"},
    {"--oversubscribe", "", note_map_by, "Spread the ranks beyond the slots evenly.", ":OVERSUBSCRIBE"},
    {"--nooversubscribe", "", note_map_by, "Refuse more ranks than slots.", ":NOOVERSUBSCRIBE"},
    {"--bind-to-core", "", note_bind_to, "--bind-to core", "core"},
    {"--bind-to-socket", "", note_bind_to, "--bind-to socket", "socket"},
    {"--bind-to-none", "", note_bind_to, "--bind-to none", "none"},
    {"-binding", "NAME=VALUE;...", note_pin_properties, "Set Intel MPI's pin, cell, map, domain and order.",
     NULL},
    {"-cpu-bind", "list:CPUS:...", set_cpu_bind, "Give each rank's CPUs.", NULL},
    {"-membind", "firsttouch", check_memory_policy, "The only policy for memory.", NULL},
};

const struct option_group placement_options = {"Placement", known, LENGTH_OF(known), finish};
