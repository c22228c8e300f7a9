/* The info keys of files. The ranks need not agree on them. */
#include <stdio.h>
#include <stdlib.h>

#include "comm/memory_kinds.h"
#include "io/file.h"
#include "object/info.h"

/* The default chunk stays in a core's cache while it is assembled and written. */
enum { LEAST_CHUNK = 16, DEFAULT_CHUNK = MIB, GREATEST_CHUNK = 64 * MIB };
enum { DEFAULT_PERMISSIONS = 0666, ALL_PERMISSIONS = 0777 };

void hints_reset(struct file *file)
{
    int aggregators = (int)minimum(file->comm->size, AGGREGATOR_LIMIT);
    file->hints = (struct file_hints){true, DEFAULT_CHUNK, aggregators, DEFAULT_PERMISSIONS};
}

static void update_number(int *hint, const struct info *info, const char *key, int64_t least, int64_t most)
{
    int64_t value = info_number(info, key, 0);
    if (value > 0)
        *hint = (int)minimum(maximum(value, least), most);
}

static void update_permissions(int *hint, const char *text)
{
    char *end;
    long value = strtol(text, &end, 8);
    if (end != text && !*end && value >= 0 && value <= ALL_PERMISSIONS)
        *hint = (int)value;
}

int file_set_info(struct file *file, const struct info *info)
{
    struct file_hints *hints = &file->hints;
    hints->may_aggregate = info_boolean(info, "collective_buffering", hints->may_aggregate);
    update_number(&hints->chunk, info, "cb_buffer_size", LEAST_CHUNK, GREATEST_CHUNK);
    update_number(&hints->aggregators, info, "cb_nodes", 1, minimum(file->comm->size, AGGREGATOR_LIMIT));
    const char *permissions = info_find(info, "file_perm");
    if (permissions && file->descriptor < 0)
        update_permissions(&hints->permissions, permissions);
    return memory_kinds_keep_assertion(file->comm, info);
}

int file_get_info(struct file *file, struct info **info)
{
    const struct file_hints *hints = &file->hints;
    char permissions[16];
    snprintf(permissions, sizeof permissions, "%04o", hints->permissions);
    int error = info_create(info);
    if (error)
        return error;
    error = info_set_boolean(*info, "collective_buffering", hints->may_aggregate);
    if (!error)
        error = info_set_number(*info, "cb_buffer_size", hints->chunk);
    if (!error)
        error = info_set_number(*info, "cb_nodes", hints->aggregators);
    if (!error)
        error = info_set(*info, "file_perm", permissions);
    if (!error)
        error = memory_kinds_of_comm(file->comm, *info);
    if (!error && strlen(file->name) < MPI_MAX_INFO_VAL)
        error = info_set(*info, "filename", file->name);
    return info_deliver(info, error);
}
