/* The names that a program gives its objects. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* Replaces `*slot` by a copy from malloc, cut to MPI's limit and without trailing blanks. */
static inline int name_replace(char **slot, const char *name, const char *what)
{
    size_t length = strnlen(name, MPI_MAX_OBJECT_NAME - 1);
    while (length > 0 && name[length - 1] == ' ')
        length--;
    char *copy = strndup(name, length);
    if (!copy)
        return fail_no_memory(what);
    free(*slot);
    *slot = copy;
    return MPI_SUCCESS;
}
