#include "fortran/copies.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "os/loaded_library.h"

struct copy {
    struct cleanup cleanup; /* also links the held ones */
    struct array_shape shape;
    MPI_Datatype bytes_type; /* of the section, if it may be on a GPU; else MPI_DATATYPE_NULL */
    struct glue *glue;       /* of the call that has the copy */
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

static void *no_marker(void)
{
    return NULL;
}

static bool has_gpu_driver(void)
{
    static struct library_watch driver = {.link = LIBRARY_WATCH_UNKNOWN, .name = "libcuda.so"};
    pthread_mutex_lock(&lock);
    if (!driver.handle && library_may_be_loaded(&driver))
        library_watch_look(&driver, no_marker);
    bool is_loaded = driver.handle;
    pthread_mutex_unlock(&lock);
    return is_loaded;
}

static int describe_bytes(const struct array_shape *shape, MPI_Datatype *result)
{
    int error = PMPI_Type_contiguous_c(shape->run, MPI_BYTE, result);
    for (int axis = 0; axis < shape->axes && !error; axis++) {
        MPI_Datatype slice = *result;
        *result = MPI_DATATYPE_NULL;
        error = PMPI_Type_create_hvector_c(shape->counts[axis], 1, shape->strides[axis], slice, result);
        PMPI_Type_free(&slice);
    }
    return error ? error : PMPI_Type_commit(result);
}

/* Only the C library can tell a GPU's memory from the host's, and copy it. It raises its errors itself. */
static void transfer(struct copy *copy, bool is_back)
{
    const struct array_shape *shape = &copy->shape;
    if (copy->bytes_type == MPI_DATATYPE_NULL) {
        copy_runs(shape, shape->axes, shape->address, copy->data, is_back);
        return;
    }
    struct glue *glue = copy->glue;
    MPI_Comm comm = glue->owner_kind == OWNER_COMM ? PMPI_Comm_fromint(glue->owner) : MPI_COMM_SELF;
    MPI_Count bytes = bytes_within(shape, shape->axes);
    MPI_Count position = 0;
    int error = is_back
                    ? PMPI_Unpack_c(copy->data, bytes, &position, shape->address, 1, copy->bytes_type, comm)
                    : PMPI_Pack_c(shape->address, 1, copy->bytes_type, copy->data, bytes, &position, comm);
    if (!glue->error)
        glue->error = error;
}

/* A copy that could not be filled must not be written back. */
static void fill(struct copy *copy)
{
    if (!copy->glue->error)
        transfer(copy, false);
    copy->is_in_use = !copy->glue->error;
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
        transfer(copy, true);
    copy->is_in_use = !is_done;
    if (has_request) {
        hold(copy);
        return;
    }
    if (copy->bytes_type != MPI_DATATYPE_NULL)
        PMPI_Type_free(&copy->bytes_type);
    free(copy);
}

void *section_copy(struct glue *glue, const struct array_shape *shape, bool is_output)
{
    if (shape->axes == 0)
        return shape->address;
    struct copy *copy = glue_defer(glue, sizeof *copy + bytes_within(shape, shape->axes), finish_copy);
    if (!copy)
        return NULL;
    *copy = (struct copy){.cleanup = copy->cleanup,
                          .shape = *shape,
                          .bytes_type = MPI_DATATYPE_NULL,
                          .glue = glue,
                          .is_output = is_output};
    if (has_gpu_driver())
        glue->error = describe_bytes(shape, &copy->bytes_type);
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
    const struct cleanup *earlier = glue->cleanups;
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
        copy->glue = glue;
    }
    pthread_mutex_unlock(&lock);
    /* Outside the lock, since this may wait for a GPU and run an error handler. */
    for (struct cleanup *claimed = glue->cleanups; is_start && claimed != earlier; claimed = claimed->next)
        if (!((struct copy *)claimed)->is_in_use)
            fill((struct copy *)claimed);
}
