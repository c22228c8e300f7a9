#include "base/thread_level.h"

#include <string.h>

#include "api/mpi_types.h"
#include "os/compiler.h"

static const struct {
    int level;
    const char *name;
} levels[] = {
    {MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"},
    {MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"},
    {MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"},
    {MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"},
};

const char *thread_level_name(int level)
{
    for (size_t position = 0; position < LENGTH_OF(levels); position++)
        if (levels[position].level == level)
            return levels[position].name;
    return NULL;
}

bool thread_level_find(const char *name, int *level)
{
    for (size_t position = 0; position < LENGTH_OF(levels); position++) {
        if (strcmp(levels[position].name, name) == 0) {
            *level = levels[position].level;
            return true;
        }
    }
    return false;
}
