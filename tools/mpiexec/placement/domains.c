#include "mpiexec/placement/domains.h"

#include "mpiexec/placement/shares.h"

struct planner {
    const struct binding *binding;
    const struct topology *topology;
    int width;             /* objects of the binding's level in a domain */
    struct cpu_mask *next; /* the next rank's */
};

/* The whole domains within a run. */
static int count_domains(const struct planner *planner, struct run run)
{
    struct runs objects = topology_objects(planner->topology, planner->binding->level, run);
    bool fits = objects.count > 0 && objects.items[0].first >= run.first && objects.items[0].end <= run.end;
    free(objects.items);
    return fits ? objects.count / planner->width : 0;
}

static void take_domains(struct planner *planner, struct run run, int ranks, bool spreads)
{
    struct runs objects = topology_objects(planner->topology, planner->binding->level, run);
    int width = (int)minimum(planner->width, objects.count);
    int domains = objects.count / width;
    for (int64_t rank = 0; rank < ranks; rank++) {
        int64_t first = width * (spreads && ranks < domains ? rank * domains / ranks : rank % domains);
        struct run domain = {objects.items[first].first, objects.items[first + width - 1].end};
        topology_add_to_mask(planner->topology, domain, planner->next++);
    }
    free(objects.items);
}

/* Gives the parts numbers of ranks that are as even as their domains allow. NULL if those are too few. */
static int *apportion(const struct planner *planner, struct runs parts, int ranks)
{
    int *rooms = allocate(parts.count, sizeof *rooms);
    int *counts = allocate(parts.count, sizeof *counts);
    int room = 0;
    for (int i = 0; i < parts.count; i++)
        room += rooms[i] = count_domains(planner, parts.items[i]);
    for (int i = 0, left = ranks <= room ? ranks : 0; left > 0; i = (i + 1) % parts.count) {
        if (counts[i] < rooms[i]) {
            counts[i]++;
            left--;
        }
    }
    free(rooms);
    if (ranks <= room)
        return counts;
    free(counts);
    return NULL;
}

/* Divides the ranks among the objects of each level in turn, down to `finest`. */
/* NOLINTNEXTLINE(misc-no-recursion): it goes through sockets and NUMA nodes only */
static void distribute(struct planner *planner, struct run run, int ranks, enum level level,
                       enum level finest)
{
    struct runs parts = topology_objects(planner->topology, level, run);
    for (int i = 0; i < parts.count; i++)
        parts.items[i] = (struct run){(int)maximum(parts.items[i].first, run.first),
                                      (int)minimum(parts.items[i].end, run.end)};
    int *counts = level <= finest ? apportion(planner, parts, ranks) : NULL;
    if (!counts)
        take_domains(planner, run, ranks, planner->binding->domain_order >= ORDER_SCATTER);
    for (int i = 0; counts && i < parts.count; i++)
        if (counts[i] > 0)
            distribute(planner, parts.items[i], counts[i], level + 1, finest);
    free(counts);
    free(parts.items);
}

static int first_position(const struct topology *topology, const struct cpu_mask *mask)
{
    int position = 0;
    while (position + 1 < topology->count && !cpu_mask_has(mask, cpu_number(topology, position)))
        position++;
    return position;
}

struct keyed {
    int64_t key;
    int index;
};

static int compare_keys(const void *left, const void *right)
{
    const struct keyed *first = left;
    const struct keyed *second = right;
    return first->key != second->key ? (first->key > second->key) - (first->key < second->key)
                                     : first->index - second->index;
}

/* Lets consecutive masks lie on different sockets. */
static void scatter(const struct topology *topology, struct cpu_mask *masks, int count)
{
    struct keyed *order = allocate(count, sizeof *order);
    int *ranks_on = allocate(CPU_LIMIT, sizeof *ranks_on);
    struct cpu_mask *copies = memcpy(allocate(count, sizeof *masks), masks, count * sizeof *masks);
    for (int i = 0; i < count; i++) {
        int socket = topology->cpus[first_position(topology, &masks[i])].objects[LEVEL_SOCKET];
        order[i] = (struct keyed){ranks_on[socket]++, i};
    }
    qsort(order, count, sizeof *order, compare_keys);
    for (int i = 0; i < count; i++)
        masks[i] = copies[order[i].index];
    free(copies);
    free(ranks_on);
    free(order);
}

/* Puts a CPU's place in its core first, and that of its socket last, so that neighbors in this order are as
 * far apart as can be. */
static int64_t scattered_key(const struct topology *topology, int position)
{
    static const enum level levels[] = {LEVEL_CORE, LEVEL_NUMA, LEVEL_SOCKET, LEVEL_HOST};
    int64_t key = 0;
    int inner = position;
    for (size_t i = 0; i < LENGTH_OF(levels); i++) {
        int outer = (int)minimum(topology_object_at(topology, levels[i], position).first, inner);
        key = key * CPU_LIMIT + inner - outer;
        inner = outer;
    }
    return key;
}

/* The same CPUs in the order of a layout other than the compact one. No object of it is whole. */
static struct topology lay_out(const struct topology *topology, enum domain_layout layout)
{
    struct keyed *order = allocate(topology->count, sizeof *order);
    for (int i = 0; i < topology->count; i++)
        order[i] = (struct keyed){
            layout == LAYOUT_SCATTER ? scattered_key(topology, i) : cpu_number(topology, i), i};
    qsort(order, topology->count, sizeof *order, compare_keys);
    struct topology laid = {.cpus = allocate(topology->count, sizeof *laid.cpus), .count = topology->count};
    for (int i = 0; i < topology->count; i++)
        laid.cpus[i].objects[LEVEL_HWTHREAD] = cpu_number(topology, order[i].index);
    free(order);
    return laid;
}

/* The domains in the order of the kernel's numbers for their first CPUs. */
static void take_in_range(struct planner *planner, int ranks)
{
    const struct topology *topology = planner->topology;
    int count = (int)maximum(count_domains(planner, topology_whole(topology)), 1);
    struct cpu_mask *masks = planner->next;
    struct cpu_mask *domains = planner->next = allocate(count, sizeof *domains);
    struct keyed *order = allocate(count, sizeof *order);
    take_domains(planner, topology_whole(topology), count, false);
    for (int i = 0; i < count; i++)
        order[i] = (struct keyed){cpu_number(topology, first_position(topology, &domains[i])), i};
    qsort(order, count, sizeof *order, compare_keys);
    for (int rank = 0; rank < ranks; rank++)
        masks[rank] = domains[order[rank % count].index];
    free(order);
    free(domains);
}

/* A bunch goes by NUMA nodes if the ranks divide evenly among them, and otherwise by sockets. */
static enum level finest_level(enum domain_order order, const struct topology *topology, int ranks)
{
    if (order == ORDER_COMPACT)
        return LEVEL_HOST;
    return order == ORDER_BUNCH && ranks % topology_count(topology, LEVEL_NUMA) != 0 ? LEVEL_SOCKET
                                                                                     : LEVEL_NUMA;
}

void domains_bind(const struct binding *binding, const struct topology *topology, int ranks,
                  struct cpu_mask *masks)
{
    if (binding->width == 0 && ranks > topology->count)
        return;
    struct planner planner = {binding, topology, binding->width ? binding->width : topology->count / ranks,
                              masks};
    if (binding->layout != LAYOUT_COMPACT) {
        struct topology laid = lay_out(topology, binding->layout);
        planner.topology = &laid;
        take_domains(&planner, topology_whole(&laid), ranks, false);
        topology_free(&laid);
    } else if (binding->domain_order == ORDER_RANGE) {
        take_in_range(&planner, ranks);
    } else if (binding->width == 0) {
        shares_divide(topology, ranks, masks);
    } else {
        distribute(&planner, topology_whole(topology), ranks, LEVEL_SOCKET,
                   finest_level(binding->domain_order, topology, ranks));
    }
    if (binding->domain_order == ORDER_SCATTER)
        scatter(topology, masks, ranks);
}
