/* Creating, committing, freeing and naming datatypes, and the checks on buffers. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/object_name.h"
#include "datatype/functions.h"
#include "datatype/gpu_pack.h"

struct datatype_callbacks datatype_callbacks;

static int build_with_handle(struct type_contents *contents, bool is_large, struct datatype **result)
{
    contents->is_large = is_large;
    int error = datatype_build(contents, result);
    if (!error) {
        shared_object_open(&(*result)->shared);
        datatype_release(*result);
    }
    return error;
}

int datatype_construct(enum combiner combiner, bool is_large, const struct numbers *arguments,
                       struct datatype *old, struct datatype **result)
{
    struct type_contents *contents;
    int error = type_contents_of_arguments(combiner, arguments, &contents);
    if (error)
        return error;
    contents->types[0] = old;
    return build_with_handle(contents, is_large, result);
}

int datatype_construct_struct(bool is_large, const struct numbers *arguments, const MPI_Datatype *handles,
                              struct datatype **result)
{
    struct type_contents *contents;
    int error = type_contents_of_arguments(COMBINER_STRUCT, arguments, &contents);
    if (error)
        return error;
    for (int64_t i = 0; i < contents->type_count; i++) {
        contents->types[i] = datatype_from_handle(handles[i]);
        if (!contents->types[i]) {
            char name[48];
            snprintf(name, sizeof name, "array_of_types[%" PRId64 "]", i);
            error = check_datatype(handles[i], name, &contents->types[i]);
            free(contents);
            return error;
        }
    }
    return build_with_handle(contents, is_large, result);
}

static void close_handle(struct datatype **datatype)
{
    shared_object_close(&(*datatype)->shared);
    datatype_release(*datatype);
    *datatype = NULL;
}

int datatype_dup(struct datatype *old, struct datatype **result)
{
    int error = datatype_construct(COMBINER_DUP, false, NULL, old, result);
    if (error)
        return error;
    (*result)->is_committed = old->is_committed;
    error = old->attributes ? datatype_callbacks.copy(old, *result) : MPI_SUCCESS;
    if (error)
        close_handle(result);
    return error;
}

/* The constructor has made the layout already. A second commit writes nothing, since a query in another
 * thread may be reading the flag. */
int datatype_commit(struct datatype **datatype)
{
    if (!(*datatype)->is_committed)
        (*datatype)->is_committed = true;
    return MPI_SUCCESS;
}

int datatype_free(struct datatype **datatype)
{
    struct datatype *freed = *datatype;
    int64_t handles = freed->shared.handles - freed->lent;
    if (freed->is_predefined)
        return fail(MPI_ERR_TYPE, "%s is predefined, and cannot be freed", datatype_name(freed));
    if (handles == 0)
        return fail(MPI_ERR_TYPE, "datatype was already freed");
    int error = handles == 1 && freed->attributes ? datatype_callbacks.delete_all(freed) : MPI_SUCCESS;
    if (!error)
        close_handle(datatype);
    return error;
}

/* Old types that lose their last reference go on a list, since recursion could overflow the stack. */
void datatype_destroy(struct datatype *datatype)
{
    ASSERT(!datatype->is_predefined);
    while (datatype) {
        struct datatype *next = datatype->next_visited;
        for (int64_t i = 0; i < datatype->type_contents->type_count; i++) {
            struct datatype *old = datatype->type_contents->types[i];
            if (--old->shared.references == 0) {
                old->next_visited = next;
                next = old;
            }
        }
        gpu_forget_layouts(datatype);
        layouts_free(datatype->layouts);
        free(datatype->members);
        free(datatype->type_contents);
        free(datatype->name);
        object_destroy(datatype);
        datatype = next;
    }
}

static const char *given_name(const struct datatype *datatype)
{
    if (datatype->name)
        return datatype->name;
    return datatype->type_contents ? "" : abi_predefined[OBJECT_DATATYPE][object_index(datatype)].name;
}

const char *datatype_name(const struct datatype *datatype)
{
    const char *name = given_name(datatype);
    return *name ? name : "an unnamed datatype";
}

int datatype_set_name(struct datatype *datatype, const char *name)
{
    return name_replace(&datatype->name, name, "a datatype's name");
}

int datatype_get_name(const struct datatype *datatype, char *name, int *length)
{
    *length =
        snprintf(name, MPI_MAX_OBJECT_NAME, "%s", datatype ? given_name(datatype) : "MPI_DATATYPE_NULL");
    return MPI_SUCCESS;
}

int check_unusual_buffer(const struct buffer *buffer, const char *name, const char *datatype_name)
{
    const struct datatype *datatype = buffer->datatype;
    int64_t bytes;
    if (!datatype->is_committed)
        return fail(MPI_ERR_TYPE, "%s is not committed; call MPI_Type_commit first", datatype_name);
    if (__builtin_mul_overflow(buffer->count, datatype->size, &bytes))
        return fail(MPI_ERR_COUNT, "%s has %" PRId64 " elements of %" PRId64 " bytes, too many for 64 bits",
                    name, buffer->count, datatype->size);
    if (buffer->address == MPI_IN_PLACE && buffer->count > 0)
        return fail(MPI_ERR_BUFFER, "%s is MPI_IN_PLACE, which is not allowed here", name);
    if (!buffer->address && bytes > 0 && (uint64_t)datatype->true_lower_bound < LOWEST_ADDRESS)
        return fail(MPI_ERR_BUFFER, "%s is a null pointer, but must hold %" PRId64 " bytes", name, bytes);
    struct payload payload = payload_of(buffer);
    return payload_await_producer(&payload);
}
