#include "mpiexec/allocation/host_file.h"

#include "mpiexec/common/text.h"

char *host_file_read(struct host_list *list, const char *path)
{
    struct writer text = {0};
    char *problem = explain(text_read_file(path, &text), "cannot read %s", path);
    if (!problem)
        problem = explain(host_list_parse_lines(list, (char *)text.bytes, text.length, host_list_parse_line),
                          "%s", path);
    free(text.bytes);
    return problem;
}

/* A host that is named several times has a slot for each time. */
static void count_repeated_hosts(struct host_list *list)
{
    for (struct host_entry *entry = list->entries; entry < list->entries + list->count; entry++) {
        if (entry->is_repeat) {
            entry->is_bare = false;
            list->entries[host_list_find(list, entry->name) - list->entries].is_bare = false;
        }
    }
}

static int count_slots(const struct host_list *list, const struct host_entry *first)
{
    int64_t slots = first->slots;
    for (const struct host_entry *entry = first + 1; entry < list->entries + list->count; entry++)
        if (entry->is_repeat && strcasecmp(entry->name, first->name) == 0)
            slots += entry->slots;
    return (int)minimum(slots, RANK_LIMIT);
}

void host_file_fill_slots(struct host_list *list, struct default_slots slots, const struct host_list *granted)
{
    count_repeated_hosts(list);
    for (struct host_entry *entry = list->entries; entry < list->entries + list->count; entry++) {
        if (!entry->is_bare)
            continue;
        const struct host_entry *grant = host_list_find(granted, entry->name);
        entry->slots = grant ? count_slots(granted, grant) : slots.count;
        entry->slot_unit = grant ? SLOTS_COUNTED : slots.unit;
    }
}

void host_file_group(struct host_list *list)
{
    struct host_list grouped = {0};
    for (const struct host_entry *entry = list->entries; entry < list->entries + list->count; entry++) {
        if (!entry->is_repeat) {
            host_list_add_copy(&grouped, entry);
            continue;
        }
        struct host_entry *first = &grouped.entries[host_list_find(&grouped, entry->name) - grouped.entries];
        first->slots = (int)minimum((int64_t)first->slots + entry->slots, RANK_LIMIT);
    }
    host_list_free(list);
    *list = grouped;
}

void host_file_copy_logins(struct host_list *list, const struct host_list *file)
{
    for (struct host_entry *entry = list->entries; entry < list->entries + list->count; entry++) {
        const struct host_entry *line = host_list_find(file, entry->name);
        if (line && !entry->user && !entry->port) {
            entry->user = copy_unless_empty(line->user);
            entry->port = line->port;
        }
    }
}
