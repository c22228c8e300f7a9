#include "mpiexec/placement/job_map.h"

/* Stands for this host where none is named. */
static const struct host_entry *own_entry(const struct mapping *mapping)
{
    static const struct host_entry entries[] = {
        {.name = "localhost", .slots = 1}, {.name = "localhost", .slots = 1, .slot_unit = SLOT_PER_CORE}};
    return &entries[mapping->fills_own_host];
}

/* A pattern such as ppr:1:socket limits only the first job. */
static struct mapping current_mapping(const struct cluster *cluster)
{
    struct mapping mapping = cluster->options->mapping;
    mapping.has_one_round &= !cluster->has_mapped || mapping.object == LEVEL_HOST;
    return mapping;
}

static struct sites find_sites(const struct cluster *cluster, const struct host_list *list)
{
    const struct mapping *mapping = &cluster->options->mapping;
    list = list->count > 0 ? list : &cluster->options->hosts;
    struct sites sites = {.count = (int)maximum(list->count, 1)};
    sites.items = allocate(sites.count, sizeof *sites.items);
    for (int i = 0; i < sites.count; i++) {
        struct site *site = &sites.items[i];
        site->entry = list->count > 0 ? &list->entries[i] : own_entry(mapping);
        bool matters = mapping->avoids_own_host || mapping_needs_topology(mapping, site->entry);
        int host = matters ? cluster_find_host(cluster, site->entry) : HEAD;
        site->is_own_host = matters && cluster_is_own_host(cluster, site->entry);
        site->topology = cluster->hosts[host].topology.count > 0 ? &cluster->hosts[host].topology : NULL;
    }
    return sites;
}

static const char *visible_gpus(const struct options *options, const struct job_spec *spec)
{
    const char *own = words_value(&spec->apps[0].environment, GPU_VARIABLE);
    return own ? own : words_value(&options->environment, GPU_VARIABLE);
}

void job_map_survey_host(struct cluster *cluster, const struct job_spec *spec, int host)
{
    if (cluster->hosts[host].is_surveyed)
        return;
    cluster->hosts[host].is_surveyed = true;
    cluster->open_surveys++;
    const char *visible = visible_gpus(cluster->options, spec);
    size_t start = frame_begin(&cluster->outbox, FRAME_SURVEY, host);
    put_number(&cluster->outbox, binding_has_gpus(&cluster->options->binding));
    put_number(&cluster->outbox, visible != NULL);
    put_text(&cluster->outbox, visible);
    frame_end(&cluster->outbox, start);
}

/* Each host takes a rank at least, so a job of a few leaves the end of a long list alone. But
 * MPI_UNIVERSE_SIZE counts the slots of all of the job's hosts, and so needs those that a host file leaves
 * open, unless the user has set it. */
void job_map_survey(struct cluster *cluster, const struct job_spec *spec)
{
    const struct mapping *mapping = &cluster->options->mapping;
    bool counts_universe = !cluster->has_mapped && !cluster->options->universe_size;
    int64_t ranks = cluster->next_slot;
    for (const struct app *app = spec->apps; app < spec->apps + spec->count; app++)
        ranks += app->count ? app->count : HOST_LIMIT;
    for (const struct app *app = spec->apps; !mapping->fixed && app < spec->apps + spec->count; app++) {
        struct sites sites = find_sites(cluster, &app->hosts);
        for (int64_t i = 0, left = ranks; i < sites.count; i++) {
            const struct site *site = &sites.items[i];
            if (mapping->avoids_own_host && site->is_own_host)
                continue;
            bool is_counted = counts_universe && site->entry->slot_unit != SLOTS_COUNTED;
            if ((left > 0 || is_counted) && mapping_needs_topology(mapping, site->entry))
                job_map_survey_host(cluster, spec, cluster_use_host(cluster, site->entry));
            left -= !site->entry->is_repeat;
        }
        free(sites.items);
    }
}

static int64_t measure(const struct cluster *cluster, const struct host_list *list,
                       int64_t (*count)(const struct mapping *, struct sites))
{
    struct sites sites = find_sites(cluster, list);
    struct mapping mapping = current_mapping(cluster);
    int64_t result = count(&mapping, sites);
    free(sites.items);
    return result;
}

int job_map_count_slots(const struct cluster *cluster, const struct host_list *list)
{
    int fixed = cluster->options->mapping.fixed_count;
    return fixed ? fixed : (int)minimum(maximum(measure(cluster, list, mapping_count_slots), 1), RANK_LIMIT);
}

static bool is_fixed(const struct cluster *cluster)
{
    return cluster->options->mapping.fixed && !cluster->has_mapped;
}

/* A host that repeats an earlier one has no position of its own. Returns the entries' indexes, from malloc.
 */
static int *list_distinct(const struct host_list *list, int *count)
{
    int *indexes = allocate(list->count, sizeof *indexes);
    *count = 0;
    for (int i = 0; i < list->count; i++)
        if (!list->entries[i].is_repeat)
            indexes[(*count)++] = i;
    return indexes;
}

static char *check_fixed(const struct options *options, int64_t size)
{
    const struct mapping *mapping = &options->mapping;
    if (size > mapping->fixed_count && !mapping->repeats_fixed)
        return format_text("the rank file has no line for rank %d", mapping->fixed_count);
    int hosts;
    free(list_distinct(&options->hosts, &hosts));
    for (int rank = 0; rank < minimum(size, mapping->fixed_count); rank++)
        if (mapping->fixed[rank].is_relative && mapping->fixed[rank].host >= maximum(hosts, 1))
            return format_text("rank %d is to run on host %d, but the job's hosts are numbered from 0 to %d",
                               rank, mapping->fixed[rank].host, (int)maximum(hosts, 1) - 1);
    return NULL;
}

static char *check_room(const struct cluster *cluster, const struct host_list *list, int64_t ranks)
{
    const struct mapping *mapping = &cluster->options->mapping;
    int64_t limit = measure(cluster, list, mapping_limit);
    if (ranks <= limit)
        return NULL;
    if (limit == 0 && mapping->avoids_own_host)
        return format_text("the ranks may not run on this host, and there is no other; name one with -host");
    if (mapping->ranks_per_object && mapping->has_one_round)
        return format_text("%d for each %s makes %d ranks, which is fewer than the %d that are to run",
                           mapping->ranks_per_object, level_names[mapping->object], (int)limit, (int)ranks);
    return format_text(
        "the hosts may get %d ranks, which is fewer than the %d that are to run; add hosts or slots",
        (int)limit, (int)ranks);
}

char *job_map_check(const struct cluster *cluster, const struct job_spec *spec)
{
    int64_t size = 0;
    int64_t on_common_hosts = 0;
    char *problem = NULL;
    for (const struct app *app = spec->apps; app < spec->apps + spec->count; app++) {
        size += app->count;
        if (app->hosts.count == 0)
            on_common_hosts += app->count;
        else if (!problem && !is_fixed(cluster))
            problem = check_room(cluster, &app->hosts, app->count);
    }
    if (is_fixed(cluster))
        return check_fixed(cluster->options, size);
    return problem ? problem : check_room(cluster, &cluster->options->hosts, on_common_hosts);
}

static void place_fixed(struct cluster *cluster, struct job_map *map)
{
    const struct mapping *mapping = &cluster->options->mapping;
    const struct host_list *listed = &cluster->options->hosts;
    int count;
    int *distinct = list_distinct(listed, &count);
    int *hosts = allocate(mapping->named_hosts.count + count + 1, sizeof *hosts);
    for (int rank = 0; rank < map->size; rank++) {
        const struct fixed_rank *fixed = &mapping->fixed[rank % mapping->fixed_count];
        int *host = &hosts[fixed->host + (fixed->is_relative ? mapping->named_hosts.count : 0)];
        if (*host == HEAD && fixed->is_relative) {
            *host =
                count > 0 ? cluster_use_host(cluster, &listed->entries[distinct[fixed->host]]) : LOCAL_HOST;
        } else if (*host == HEAD) {
            const struct host_entry *named = &mapping->named_hosts.entries[fixed->host];
            const struct host_entry *known = host_list_find(listed, named->name);
            *host = cluster_use_host(cluster, known ? known : named);
        }
        map->places[rank].host = *host;
        map->places[rank].cpus = fixed->cpus;
    }
    free(hosts);
    free(distinct);
}

/* Ranks that have been placed fill slots of the sites that name their hosts. */
static void take_slots(const struct cluster *cluster, struct sites sites, const struct place *placed,
                       int count)
{
    int *ranks = allocate(cluster->count, sizeof *ranks);
    for (int i = 0; i < count; i++)
        ranks[placed[i].host]++;
    for (struct site *site = sites.items; count > 0 && site < sites.items + sites.count; site++) {
        int *left = &ranks[cluster_find_host(cluster, site->entry)];
        site->taken =
            (int)minimum(*left, mapping_count_slots(&cluster->options->mapping, (struct sites){site, 1}));
        *left -= site->taken;
    }
    free(ranks);
}

/* The ranks of the first job's programs that come before any without hosts of its own. */
static int count_leading_ranks(const struct cluster *cluster, const struct job_spec *spec)
{
    int ranks = 0;
    for (int i = 0; !cluster->has_mapped && i < spec->count && spec->apps[i].hosts.count > 0; i++)
        ranks += spec->apps[i].count;
    return ranks;
}

/* Programs without hosts of their own go on at the slot after the previous one's, even that of an earlier
 * job. They leave the slots of the leading ranks, such as a master on a host that it names. */
static void place_app(struct cluster *cluster, const struct app *app, struct place *places,
                      const struct place *leading, int leading_count)
{
    struct mapping mapping = current_mapping(cluster);
    struct sites sites = find_sites(cluster, &app->hosts);
    take_slots(cluster, sites, leading, app->hosts.count > 0 ? 0 : leading_count);
    int *chosen = allocate(app->count, sizeof *chosen);
    int *hosts = allocate(sites.count, sizeof *hosts);
    int64_t earlier = app->hosts.count > 0 ? 0 : cluster->next_slot;
    if (earlier + app->count > mapping_limit(&mapping, sites))
        earlier = 0;
    mapping_choose(&mapping, sites, earlier, app->count, chosen);
    if (app->hosts.count == 0)
        cluster->next_slot = earlier + app->count;
    for (int i = 0; i < app->count; i++) {
        if (hosts[chosen[i]] == HEAD)
            hosts[chosen[i]] = cluster_use_host(cluster, sites.items[chosen[i]].entry);
        places[i].host = hosts[chosen[i]];
    }
    free(hosts);
    free(chosen);
    free(sites.items);
}

struct job_map job_map_create(struct cluster *cluster, const struct job_spec *spec)
{
    const struct options *options = cluster->options;
    struct job_map map = {0};
    for (int index = 0; index < spec->count; index++)
        map.size += spec->apps[index].count;
    map.places = allocate(map.size, sizeof *map.places);
    int leading_count = count_leading_ranks(cluster, spec);
    bool adopts = options->adopted_job_size && !cluster->has_mapped;
    for (int index = 0, rank = 0; index < spec->count; index++) {
        if (!adopts && !is_fixed(cluster))
            place_app(cluster, &spec->apps[index], &map.places[rank], map.places, leading_count);
        for (int i = 0; i < spec->apps[index].count; i++)
            map.places[rank++].app = index;
    }
    if (adopts) {
        map.places[0].host = LOCAL_HOST;
        cluster->next_slot = options->adopted_job_size;
    } else if (is_fixed(cluster)) {
        place_fixed(cluster, &map);
    }
    cluster->next_slot %= job_map_count_slots(cluster, &options->hosts);
    cluster->has_mapped = true;
    return map;
}

static void add_rank(struct host_job *job, const struct place *place, int rank, int domain_size)
{
    job->ranks = grow(job->ranks, job->count, sizeof *job->ranks);
    job->ranks[job->count++] =
        (struct local_rank){.rank = rank, .app = place->app, .cpus = place->cpus, .domain_size = domain_size};
}

struct host_job *job_map_split(const struct cluster *cluster, const struct job_map *map, bool is_spawned)
{
    const struct options *options = cluster->options;
    struct host_job *jobs = allocate(cluster->count, sizeof *jobs);
    for (int rank = 0; rank < map->size; rank++) {
        const struct place *place = &map->places[rank];
        struct host_job *job = &jobs[place->host];
        const struct binding *own = options->program_bindings && !is_spawned
                                        ? &options->program_bindings[place->app]
                                        : &options->binding;
        if (job->count == 0)
            job->binding = is_spawned ? binding_for_children(own) : *own;
        add_rank(job, place, rank, binding_domain_size(own));
    }
    return jobs;
}

void job_map_free_split(const struct cluster *cluster, struct host_job *jobs)
{
    for (int host = 0; host < cluster->count; host++)
        free(jobs[host].ranks);
    free(jobs);
}
