#include "mpiexec/placement/binding.h"

#include "mpiexec/common/text.h"
#include "mpiexec/placement/cpu_lists.h"
#include "mpiexec/placement/domains.h"
#include "mpiexec/placement/gpus.h"
#include "mpiexec/placement/objects.h"
#include "mpiexec/placement/shares.h"

/* Gives the CPUs that the user leaves to the job. */
static char *narrow(const struct binding *binding, const struct topology *topology, struct topology *usable)
{
    struct cpu_mask kept = {0};
    struct cpu_mask excluded = {0};
    char *problem = cpu_list_add_slot(topology, binding_cpu_level(binding),
                                      binding->cpu_set ? binding->cpu_set : "*", &kept);
    if (binding->excluded)
        cpu_mask_parse(&excluded, binding->excluded);
    for (int position = 0; binding->uses_first_threads && position < topology->count; position++)
        if (topology_object_at(topology, LEVEL_CORE, position).first < position)
            cpu_mask_add(&excluded, cpu_number(topology, position));
    struct topology chosen = topology_filter(topology, &kept, true);
    *usable = topology_filter(&chosen, &excluded, false);
    topology_free(&chosen);
    return problem || usable->count > 0 ? problem : format_text("every CPU is excluded");
}

static char *bind_to_list(const struct host_job *job, const struct topology *topology, struct cpu_mask *masks)
{
    const struct binding *binding = &job->binding;
    struct words items = {0};
    split_line(binding->list ? binding->list : "", &items);
    char *problem = NULL;
    for (int i = 0; i < job->count && !problem; i++) {
        const char *item = job->ranks[i].cpus;
        if (items.count > 0 && (i < items.count || binding->repeats_list))
            item = items.items[i % items.count];
        if (!item || strcmp(item, UNBOUND_ITEM) == 0)
            continue;
        problem = binding->kind == BIND_SLOTS
                      ? cpu_list_add_slot(topology, binding->level, item, &masks[i])
                      : cpu_list_add_numbers(topology, binding->level, item, &masks[i]);
    }
    words_free(&items);
    return problem;
}

static int domain_size_of(const struct host_job *job, int index)
{
    return job->ranks[index].domain_size ? job->ranks[index].domain_size : job->binding.width;
}

/* 0 if no rank has a smaller domain. */
static int largest_domain_below(const struct host_job *job, int limit)
{
    int largest = 0;
    for (int i = 0; i < job->count; i++)
        if (domain_size_of(job, i) < limit)
            largest = (int)maximum(largest, domain_size_of(job, i));
    return largest;
}

/* Programs may differ in their numbers of threads. The largest domains are chosen first, while sockets are
 * whole, and the others from what is left, if that suffices. */
static void bind_by_domain_size(const struct host_job *job, const struct topology *topology,
                                struct cpu_mask *masks)
{
    struct binding binding = job->binding;
    struct cpu_mask taken = {0};
    for (binding.width = largest_domain_below(job, INT32_MAX); binding.width > 0;
         binding.width = largest_domain_below(job, binding.width)) {
        int count = 0;
        for (int i = 0; i < job->count; i++)
            count += domain_size_of(job, i) == binding.width;
        struct cpu_mask *domains = allocate(count, sizeof *domains);
        struct topology left = topology_filter(topology, &taken, false);
        domains_bind(&binding, left.count / binding.width >= count ? &left : topology, count, domains);
        for (int i = 0, next = 0; i < job->count; i++) {
            if (domain_size_of(job, i) == binding.width) {
                masks[i] = domains[next++];
                cpu_mask_add_all(&taken, &masks[i]);
            }
        }
        topology_free(&left);
        free(domains);
    }
}

static char *bind_within(const struct host_job *job, const struct topology *vacant, bool has_room,
                         struct cpu_mask *masks)
{
    const struct binding *binding = &job->binding;
    enum level levels[] = {binding->level, binding->group_level, binding->order_level};
    for (size_t i = 0; i < LENGTH_OF(levels); i++)
        if (topology_count(vacant, levels[i]) == 0)
            return format_text("Linux shows no %s here; choose another level", level_names[levels[i]]);
    if (binding->is_optional && job->count > topology_count(vacant, binding_cpu_level(binding)))
        return NULL;
    if (binding->kind == BIND_OBJECTS)
        return objects_bind(job, vacant, masks);
    if (binding_domain_size(binding) > 0)
        bind_by_domain_size(job, vacant, masks);
    else if (binding->kind == BIND_DOMAINS)
        domains_bind(binding, vacant, job->count, masks);
    else if (binding->kind == BIND_SHARES && has_room)
        shares_divide(vacant, job->count, masks);
    return NULL;
}

/* A spawned job is bound only if the CPUs that no rank is bound to suffice. Otherwise the kernel knows best
 * where a CPU is idle. */
static char *choose_cpus(const struct host_job *job, const struct topology *topology,
                         const struct topology *usable, const struct neighbors *neighbors,
                         struct cpu_mask *masks)
{
    if (job->binding.kind == BIND_NUMBERS || job->binding.kind == BIND_SLOTS)
        return bind_to_list(job, topology, masks);
    struct topology vacant = topology_filter(usable, &neighbors->cpus, false);
    char *problem = NULL;
    if (vacant.count == usable->count || vacant.count >= job->count)
        problem = bind_within(job, &vacant, neighbors->ranks + job->count <= usable->count, masks);
    topology_free(&vacant);
    return problem;
}

static char *choose_gpus(const struct host_job *job, const struct topology *topology,
                         const struct cpu_mask *masks, int earlier_ranks, struct seat *seats)
{
    int each = (int)maximum(job->binding.gpus_per_rank, 1);
    if (topology->gpu_count < each)
        return format_text("each rank is to have %d of NVIDIA's GPUs, and the job may use %d here", each,
                           topology->gpu_count);
    int *firsts = allocate(job->count, sizeof *firsts);
    for (int i = 0; i < job->count; i++)
        firsts[i] = (int)((int64_t)(earlier_ranks + i) * each % topology->gpu_count);
    if (job->binding.takes_nearest_gpu)
        gpus_choose_nearest(topology, masks, job->count, earlier_ranks, firsts);
    for (int i = 0; i < job->count; i++) {
        FILE *stream = text_open(&seats[i].gpus);
        for (int gpu = 0; gpu < each; gpu++)
            fprintf(stream, "%s%s", gpu ? "," : "",
                    topology->gpus[(firsts[i] + gpu) % topology->gpu_count].name);
        text_close(stream);
    }
    free(firsts);
    return NULL;
}

char *binding_choose(const struct host_job *job, const struct topology *topology,
                     const struct neighbors *neighbors, struct seat *seats)
{
    struct cpu_mask *masks = allocate(job->count, sizeof *masks);
    struct topology usable;
    char *problem = narrow(&job->binding, topology, &usable);
    if (!problem)
        problem = choose_cpus(job, topology, &usable, neighbors, masks);
    for (int i = 0; i < job->count; i++) {
        if (cpu_mask_count(&masks[i]) == 0)
            topology_add_to_mask(&usable, topology_whole(&usable), &masks[i]);
        if (cpu_mask_count(&masks[i]) < topology->count)
            seats[i].cpus = masks[i];
    }
    if (!problem && binding_has_gpus(&job->binding))
        problem = choose_gpus(job, topology, masks, neighbors->ranks, seats);
    topology_free(&usable);
    free(masks);
    return problem;
}

void seats_free(struct seat *seats, int count)
{
    for (int i = 0; seats && i < count; i++)
        free(seats[i].gpus);
    free(seats);
}

struct binding binding_for_children(const struct binding *parents)
{
    struct binding binding = *parents;
    if (binding.kind == BIND_NUMBERS || binding.kind == BIND_SLOTS)
        binding.kind = BIND_NONE;
    binding.needs_width = false;
    return binding;
}

void put_host_job(struct writer *writer, const struct host_job *job)
{
    const struct binding *binding = &job->binding;
    put_number(writer, binding->kind);
    put_number(writer, binding->level);
    put_number(writer, binding->width);
    put_number(writer, binding->group_level);
    put_number(writer, binding->group_width);
    put_number(writer, binding->ranks_per_turn);
    put_number(writer, binding->fills_objects);
    put_number(writer, binding->keeps_to_sockets);
    put_number(writer, binding->needs_width);
    put_number(writer, binding->forbids_overload);
    put_number(writer, binding->order);
    put_number(writer, binding->order_level);
    put_number(writer, binding->layout);
    put_number(writer, binding->domain_order);
    put_text(writer, binding->list);
    put_number(writer, binding->repeats_list);
    put_text(writer, binding->cpu_set);
    put_text(writer, binding->excluded);
    put_number(writer, binding->counts_hwthreads);
    put_number(writer, binding->uses_first_threads);
    put_number(writer, binding->takes_nearest_gpu);
    put_number(writer, binding->gpus_per_rank);
    put_number(writer, binding->is_optional);
    put_number(writer, binding->is_reported);
    put_number(writer, job->count);
    for (const struct local_rank *rank = job->ranks; rank < job->ranks + job->count; rank++) {
        put_number(writer, rank->rank);
        put_number(writer, rank->app);
        put_text(writer, rank->cpus);
        put_number(writer, rank->domain_size);
    }
}

static const char *get_optional_text(struct reader *reader)
{
    const char *text = get_text(reader);
    return *text ? text : NULL;
}

static struct binding get_binding(struct reader *reader)
{
    struct binding binding;
    binding.kind = get_number(reader, BIND_SHARES, BIND_SLOTS);
    binding.level = get_number(reader, LEVEL_HOST, LEVEL_HWTHREAD);
    binding.width = get_number(reader, 0, RANK_LIMIT);
    binding.group_level = get_number(reader, LEVEL_HOST, LEVEL_HWTHREAD);
    binding.group_width = get_number(reader, 0, RANK_LIMIT);
    binding.ranks_per_turn = get_number(reader, 0, RANK_LIMIT);
    binding.fills_objects = get_number(reader, false, true);
    binding.keeps_to_sockets = get_number(reader, false, true);
    binding.needs_width = get_number(reader, false, true);
    binding.forbids_overload = get_number(reader, false, true);
    binding.order = get_number(reader, RANKS_AS_MAPPED, RANKS_TAKE_TURNS);
    binding.order_level = get_number(reader, LEVEL_HOST, LEVEL_HWTHREAD);
    binding.layout = get_number(reader, LAYOUT_COMPACT, LAYOUT_SCATTER);
    binding.domain_order = get_number(reader, ORDER_BUNCH, ORDER_SPREAD);
    binding.list = get_optional_text(reader);
    binding.repeats_list = get_number(reader, false, true);
    binding.cpu_set = get_optional_text(reader);
    binding.excluded = get_optional_text(reader);
    binding.counts_hwthreads = get_number(reader, false, true);
    binding.uses_first_threads = get_number(reader, false, true);
    binding.takes_nearest_gpu = get_number(reader, false, true);
    binding.gpus_per_rank = get_number(reader, 0, RANK_LIMIT);
    binding.is_optional = get_number(reader, false, true);
    binding.is_reported = get_number(reader, false, true);
    return binding;
}

struct host_job get_host_job(struct reader *reader, int job_size, int app_count)
{
    struct host_job job = {.binding = get_binding(reader)};
    job.count = get_number(reader, 1, job_size);
    job.ranks = allocate(job.count, sizeof *job.ranks);
    for (struct local_rank *rank = job.ranks; rank < job.ranks + job.count; rank++) {
        rank->rank = get_number(reader, 0, job_size - 1);
        rank->app = get_number(reader, 0, app_count - 1);
        rank->cpus = get_optional_text(reader);
        rank->domain_size = get_number(reader, 0, RANK_LIMIT);
    }
    return job;
}
