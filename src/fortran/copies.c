#include "fortran/copies.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct copy {
    struct cleanup cleanup; /* also links the held ones */
    struct array_shape shape;
    bool is_output;
    bool is_in_use; /* by an operation, whose result has not been written back */
    int request;
    const MPI_Request *handle; /* NULL unless it is claimed */
    _Alignas(16) char data[];
};

atomic_int copies_held;
static struct cleanup *held;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void copy_runs(const struct array_shape *shape, int axes, char *section, char *packed, bool is_back)
{
    if (axes == 0) {
        memcpy(is_back ? section : packed, is_back ? packed : section, shape->run);
        return;
    }
    int64_t slice = bytes_within(shape, axes - 1);
    for (int64_t index = 0; index < shape->counts[axes - 1]; index++)
        copy_runs(shape, axes - 1, section + index * shape->strides[axes - 1], packed + index * slice,
                  is_back);
}

static void fill(struct copy *copy)
{
    copy_runs(&copy->shape, copy->shape.axes, copy->shape.address, copy->data, false);
    copy->is_in_use = true;
}

static void hold(struct copy *copy)
{
    pthread_mutex_lock(&lock);
    copy->cleanup.next = held;
    held = &copy->cleanup;
    copies_held++;
    pthread_mutex_unlock(&lock);
}

static void finish_copy(struct cleanup *cleanup)
{
    struct copy *copy = (struct copy *)cleanup;
    bool has_request = copy->handle && *copy->handle != MPI_REQUEST_NULL;
    int is_done = true;
    if (has_request && copy->is_in_use)
        PMPI_Request_get_status(*copy->handle, &is_done, MPI_STATUS_IGNORE);
    if (is_done && copy->is_in_use && copy->is_output)
        copy_runs(&copy->shape, copy->shape.axes, copy->shape.address, copy->data, true);
    copy->is_in_use = !is_done;
    if (has_request)
        hold(copy);
    else
        free(copy);
}

void *section_copy(struct glue *glue, const struct array_shape *shape, bool is_output)
{
    if (shape->axes == 0)
        return shape->address;
    struct copy *copy = glue_defer(glue, sizeof *copy + bytes_within(shape, shape->axes), finish_copy);
    if (!copy)
        return NULL;
    *copy = (struct copy){.cleanup = copy->cleanup, .shape = *shape, .is_output = is_output};
    fill(copy);
    return copy->data;
}

void copies_hold(struct glue *glue, int request, bool is_persistent)
{
    for (struct cleanup **link = &glue->cleanups; *link && !glue->error;) {
        if ((*link)->end != finish_copy) {
            link = &(*link)->next;
            continue;
        }
        struct copy *copy = (struct copy *)*link;
        *link = copy->cleanup.next;
        copy->request = request;
        copy->is_in_use = !is_persistent;
        hold(copy);
    }
}

void copies_claim_held(struct glue *glue, int request, const MPI_Request *handle, bool is_start)
{
    pthread_mutex_lock(&lock);
    for (struct cleanup **link = &held; *link;) {
        struct copy *copy = (struct copy *)*link;
        if (copy->request != request) {
            link = &copy->cleanup.next;
            continue;
        }
        *link = copy->cleanup.next;
        copies_held--;
        copy->cleanup.next = glue->cleanups;
        glue->cleanups = &copy->cleanup;
        copy->handle = handle;
        if (is_start && !copy->is_in_use)
            fill(copy);
    }
    pthread_mutex_unlock(&lock);
}
