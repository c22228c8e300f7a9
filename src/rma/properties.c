/* A window's group, name, hints and predefined attributes. */
#include <stdio.h>

#include "comm/memory_kinds.h"
#include "object/attribute.h"
#include "object/group_operations.h"
#include "object/info.h"
#include "rma/rma.h"
#include "rma/window.h"

/* Hints that a program may change at any time. Nothing uses them, so they are only stored. */
static const char *const boolean_hints[] = {"no_locks", "same_size", "same_disp_unit"};
static const char ordering_hint[] = "accumulate_ordering";
static const char operations_hint[] = "accumulate_ops";
static const char granularity_hint[] = "mpi_accumulate_granularity";

int window_get_group(const struct win *win, struct group **group)
{
    *group = group_open(win->comm->group);
    return MPI_SUCCESS;
}

int window_set_name(struct win *win, const char *name)
{
    size_t length = strnlen(name, sizeof win->name - 1);
    while (length > 0 && name[length - 1] == ' ')
        length--;
    memcpy(win->name, name, length);
    win->name[length] = '\0';
    return MPI_SUCCESS;
}

int window_get_name(const struct win *win, char *name, int *length)
{
    *length = snprintf(name, MPI_MAX_OBJECT_NAME, "%s", win ? win->name : "MPI_WIN_NULL");
    return MPI_SUCCESS;
}

static bool is_ordering(const char *text)
{
    if (strcmp(text, "none") == 0)
        return true;
    for (;; text += sizeof "raw") {
        if (!(text[0] == 'r' || text[0] == 'w') || text[1] != 'a' || !(text[2] == 'r' || text[2] == 'w'))
            return false;
        if (text[3] != ',')
            return text[3] == '\0';
    }
}

static bool is_operations(const char *text)
{
    return strcmp(text, "same_op") == 0 || strcmp(text, "same_op_no_op") == 0;
}

static int take_text(struct win *win, const struct info *info, const char *key,
                     bool (*is_valid)(const char *), const char *initial)
{
    const char *text = info_find(info, key);
    if (text && is_valid(text))
        return info_set(win->hints, key, text);
    return info_find(win->hints, key) ? MPI_SUCCESS : info_set(win->hints, key, initial);
}

int window_set_info(struct win *win, const struct info *info)
{
    int error = take_text(win, info, ordering_hint, is_ordering, "rar,raw,war,waw");
    if (!error)
        error = take_text(win, info, operations_hint, is_operations, "same_op_no_op");
    if (!error)
        error = memory_kinds_keep_assertion(win->comm, info);
    for (size_t index = 0; index < LENGTH_OF(boolean_hints) && !error; index++) {
        const char *key = boolean_hints[index];
        error =
            info_set_boolean(win->hints, key, info_boolean(info, key, info_boolean(win->hints, key, false)));
    }
    int64_t granularity = info_number(info, granularity_hint, -1);
    if (granularity < 0)
        granularity = info_number(win->hints, granularity_hint, 0);
    return error ? error : info_set_number(win->hints, granularity_hint, granularity);
}

int window_start_hints(struct win *win, const struct info *info, bool is_contiguous)
{
    int error = info_create(&win->hints);
    if (!error)
        error = window_set_info(win, info);
    if (!error && win->shared_memory.address)
        error = info_set_boolean(win->hints, "alloc_shared_noncontig", !is_contiguous);
    if (!error && win->shared_memory.address && !is_contiguous)
        error = info_set_number(win->hints, "mpi_minimum_memory_alignment", memory_alignment(info));
    return error;
}

int window_get_info(const struct win *win, struct info **info)
{
    int error = info_copy(win->hints, info);
    return error ? error : info_deliver(info, memory_kinds_of_comm(win->comm, *info));
}

int window_get_attribute(struct win *win, int keyval, void *value, int *flag)
{
    const struct {
        int keyval;
        void *value;
    } predefined[] = {
        {MPI_WIN_BASE, window_self(win)->memory},
        {MPI_WIN_SIZE, &window_self(win)->size},
        {MPI_WIN_DISP_UNIT, &win->unit},
        {MPI_WIN_CREATE_FLAVOR, &win->flavor},
        {MPI_WIN_MODEL, &win->model},
    };
    for (size_t index = 0; index < LENGTH_OF(predefined); index++) {
        if (predefined[index].keyval == keyval) {
            memcpy(value, &predefined[index].value, sizeof(void *));
            *flag = true;
            return MPI_SUCCESS;
        }
    }
    return attribute_get(win, &win->attributes, keyval, value, flag);
}
