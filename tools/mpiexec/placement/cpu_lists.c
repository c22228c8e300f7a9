#include "mpiexec/placement/cpu_lists.h"

enum { PART_LIMIT = 3 };

struct slot {
    struct cpu_mask numbers[PART_LIMIT]; /* empty for "*" */
    int count;
};

static bool read_slot(const char **text, struct slot *slot)
{
    for (*slot = (struct slot){0}; slot->count < PART_LIMIT; ++*text) {
        if (**text == '*')
            ++*text;
        else if (!cpu_mask_read(&slot->numbers[slot->count], text))
            return false;
        slot->count++;
        if (**text != ':')
            return true;
    }
    return false;
}

bool cpu_list_is_slot(const char *text)
{
    for (struct slot slot; read_slot(&text, &slot); text++)
        if (*text != ';')
            return !*text;
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is at most PART_LIMIT */
static bool add_part(const struct topology *topology, const struct slot *slot, const enum level *levels,
                     int part, struct run within, struct cpu_mask *mask)
{
    if (part == slot->count) {
        topology_add_to_mask(topology, within, mask);
        return true;
    }
    struct runs objects = topology_objects(topology, levels[part], within);
    int wanted = cpu_mask_count(&slot->numbers[part]);
    int found = 0;
    for (int i = 0; i < objects.count; i++)
        if (wanted == 0 || cpu_mask_has(&slot->numbers[part], i))
            found += add_part(topology, slot, levels, part + 1, objects.items[i], mask);
    free(objects.items);
    return found == (wanted ? wanted : objects.count);
}

char *cpu_list_add_slot(const struct topology *topology, enum level level, const char *text,
                        struct cpu_mask *mask)
{
    const enum level levels[PART_LIMIT][PART_LIMIT] = {
        {level}, {LEVEL_SOCKET, LEVEL_CORE}, {LEVEL_SOCKET, LEVEL_CORE, LEVEL_HWTHREAD}};
    const char *rest = text;
    for (struct slot slot; read_slot(&rest, &slot); rest += *rest == ';') {
        if (add_part(topology, &slot, levels[slot.count - 1], 0, topology_whole(topology), mask))
            continue;
        int sockets = topology_count(topology, LEVEL_SOCKET);
        int cpus = topology_count(topology, level);
        return format_text("the job may use %d %s%s on %d socket%s, numbered from 0, so it cannot have %s",
                           cpus, level_names[level], cpus == 1 ? "" : "s", sockets, sockets == 1 ? "" : "s",
                           text);
    }
    return NULL;
}

char *cpu_list_add_numbers(const struct topology *topology, enum level level, const char *text,
                           struct cpu_mask *mask)
{
    struct cpu_mask numbers = {0};
    struct cpu_mask allowed = {0};
    int missing = cpu_mask_parse(&numbers, text) ? cpu_mask_count(&numbers) : -1;
    for (int position = 0; position < topology->count; position++) {
        if (cpu_mask_has(&numbers, cpu_number(topology, position))) {
            topology_add_to_mask(topology, topology_object_at(topology, level, position), mask);
            missing--;
        }
    }
    if (missing == 0)
        return NULL;
    topology_add_to_mask(topology, topology_whole(topology), &allowed);
    char *list = cpu_mask_format(&allowed);
    char *problem = format_text("the job may use the CPUs %s, so it cannot have %s", list, text);
    free(list);
    return problem;
}
