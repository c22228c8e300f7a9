#include "mpiexec/placement/objects.h"

struct group {
    struct runs objects; /* of the binding's level */
    struct runs cpus;    /* cores or hardware threads */
    int room;            /* for so many ranks, before they must share a CPU */
    int ranks;
};

struct groups {
    struct group *items;
    int count;
    int64_t room;
};

/* What a rank takes: `width` objects of a group, from the one at `first` on and round again. */
struct choice {
    const struct runs *objects;
    int first;
    int64_t key[3]; /* for the order of the ranks */
};

static struct groups find_groups(const struct binding *binding, const struct topology *topology,
                                 enum level level, int width)
{
    struct runs members = topology_objects(topology, level, topology_whole(topology));
    struct groups groups = {.items = allocate(members.count, sizeof *groups.items)};
    for (int first = 0; first < members.count; first += width) {
        struct run run = {members.items[first].first,
                          members.items[minimum(first + width, members.count) - 1].end};
        struct group group = {.objects = topology_objects(topology, binding->level, run),
                              .cpus = topology_objects(topology, binding_cpu_level(binding), run)};
        group.room = binding->level >= LEVEL_CORE ? group.objects.count / binding->width : group.cpus.count;
        if (group.objects.count == 0) {
            free(group.cpus.items);
            continue;
        }
        groups.room += group.room;
        groups.items[groups.count++] = group;
    }
    free(members.items);
    return groups;
}

static void free_groups(struct groups *groups)
{
    for (int i = 0; i < groups->count; i++) {
        free(groups->items[i].objects.items);
        free(groups->items[i].cpus.items);
    }
    free(groups->items);
}

static struct choice take_from(struct group *group, const struct binding *binding)
{
    int64_t turn = group->ranks++;
    struct choice choice = {&group->objects, (int)(turn * binding->width % group->objects.count), {0}};
    if (binding->fills_objects && binding->level < LEVEL_CORE) {
        int position = group->cpus.items[turn % group->cpus.count].first;
        for (choice.first = 0; choice.first + 1 < group->objects.count; choice.first++)
            if (position < group->objects.items[choice.first].end)
                break;
    }
    return choice;
}

/* A full group is passed over while another has room, as where the allowed CPUs lie mostly on one socket. */
static void choose_by_groups(const struct binding *binding, struct groups *groups, int ranks_per_turn,
                             int count, struct choice *choices)
{
    for (int rank = 0, next = 0; rank < count; next = (next + 1) % groups->count) {
        struct group *group = &groups->items[next];
        for (int i = 0; i < ranks_per_turn && rank < count; i++) {
            if (group->ranks >= group->room && rank < groups->room && binding->ranks_per_turn == 0)
                break;
            choices[rank++] = take_from(group, binding);
        }
    }
}

/* Where Hydra maps by the level that it binds to, its number is a stride. Ranks that come back to the first
 * object go on in the gaps. */
static void choose_by_stride(const struct binding *binding, const struct runs *objects, int count,
                             struct choice *choices)
{
    int64_t stride = binding->group_width;
    for (int64_t rank = 0, start = 0, gap = 0; rank < count; rank++) {
        choices[rank] = (struct choice){objects, (int)((start + gap) % objects->count), {0}};
        start = (start + stride) % objects->count;
        gap = start == 0 ? (gap + binding->width) % stride : gap;
    }
}

static struct groups choose(const struct binding *binding, const struct topology *topology, int count,
                            struct choice *choices)
{
    if (binding->keeps_to_sockets && binding->group_level == LEVEL_HOST) {
        struct groups sockets = find_groups(binding, topology, LEVEL_SOCKET, 1);
        if (sockets.room >= count) {
            choose_by_groups(binding, &sockets, count, count, choices);
            return sockets;
        }
        free_groups(&sockets);
    }
    bool has_stride = binding->group_level == binding->level && binding->ranks_per_turn == 0;
    struct groups groups = has_stride
                               ? find_groups(binding, topology, LEVEL_HOST, 1)
                               : find_groups(binding, topology, binding->group_level, binding->group_width);
    if (has_stride)
        choose_by_stride(binding, &groups.items[0].objects, count, choices);
    else
        choose_by_groups(binding, &groups, (int)maximum(binding->ranks_per_turn, 1), count, choices);
    return groups;
}

static int compare_choices(const void *left, const void *right)
{
    const struct choice *first = left;
    const struct choice *second = right;
    size_t i = 0;
    while (i + 1 < LENGTH_OF(first->key) && first->key[i] == second->key[i])
        i++;
    return (first->key[i] > second->key[i]) - (first->key[i] < second->key[i]);
}

/* Renumbers the ranks of one program. */
static void reorder(const struct binding *binding, const struct topology *topology, struct choice *choices,
                    int count)
{
    int *ranks_in =
        allocate(topology->count, sizeof *ranks_in); /* by the position of an object's first CPU */
    for (int i = 0; i < count; i++) {
        int position = choices[i].objects->items[choices[i].first].first;
        int object = topology_object_at(topology, binding->order_level, position).first;
        choices[i].key[0] = binding->order == RANKS_TAKE_TURNS ? ranks_in[object]++ : 0;
        choices[i].key[1] = object;
        choices[i].key[2] = i;
    }
    qsort(choices, count, sizeof *choices, compare_choices);
    free(ranks_in);
}

/* Ranks of several CPUs rather span the objects that they are mapped by than share CPUs, or get too few. */
static struct binding fit_groups(struct binding binding, const struct topology *topology, int count)
{
    if (!binding.keeps_to_sockets || binding.ranks_per_turn > 0)
        return binding;
    struct groups groups = find_groups(&binding, topology, binding.group_level, binding.group_width);
    if (groups.room == 0 ||
        (groups.room < count && count <= topology_count(topology, binding.level) / binding.width))
        binding.group_level = LEVEL_HOST;
    free_groups(&groups);
    return binding;
}

static char *check_choices(const struct binding *binding, const struct groups *groups,
                           const struct choice *choices, int count)
{
    for (int rank = 0; binding->needs_width && rank < count; rank++)
        if (choices[rank].objects->count < binding->width)
            return format_text("PE=%d asks for more than the %d %ss that a rank's %s has for the job; lower "
                               "it, or add --oversubscribe",
                               binding->width, choices[rank].objects->count, level_names[binding->level],
                               level_names[binding->group_level]);
    bool is_overloaded = count > groups->room;
    for (int i = 0; i < groups->count; i++)
        is_overloaded |= groups->items[i].ranks > groups->items[i].room;
    if (binding->forbids_overload && is_overloaded)
        return format_text("%d ranks would share CPUs, which NO-OVERLOAD forbids", count);
    return NULL;
}

char *objects_bind(const struct host_job *job, const struct topology *topology, struct cpu_mask *masks)
{
    const struct binding fitted = fit_groups(job->binding, topology, job->count);
    const struct binding *binding = &fitted;
    struct choice *choices = allocate(job->count, sizeof *choices);
    struct groups groups = choose(binding, topology, job->count, choices);
    for (int first = 0, end = 0; binding->order != RANKS_AS_MAPPED && first < job->count; first = end) {
        while (end < job->count && job->ranks[end].app == job->ranks[first].app)
            end++;
        reorder(binding, topology, choices + first, end - first);
    }
    for (int rank = 0; rank < job->count; rank++) {
        const struct runs *objects = choices[rank].objects;
        for (int i = 0; i < minimum(binding->width, objects->count); i++)
            topology_add_to_mask(topology, objects->items[(choices[rank].first + i) % objects->count],
                                 &masks[rank]);
    }
    char *problem = check_choices(binding, &groups, choices, job->count);
    free_groups(&groups);
    free(choices);
    return problem;
}
