#include "p2p/buffered.h"

#include <inttypes.h>
#include <stdlib.h>

#include "engine/wait.h"
#include "object/session.h"

struct bsend_pool {
    void *buffer;
    int64_t size;
    int64_t used;
    int references; /* its slot, and each flush */
    uint64_t send_count;
    struct list sends;
    int error; /* of a send, not yet reported */
};

struct buffered_send {
    struct link link;
    struct request *send;
    uint64_t number;
    int64_t bytes;
    char data[];
};

struct flush {
    struct bsend_pool *pool;
    uint64_t end; /* the number of the first send that it doesn't cover */
};

struct bsend_pool *bsend_process_pool;

/* Frees the copies of completed sends: all of them, or those before the first that is still pending. */
static void reap(struct bsend_pool *pool, bool scans_all)
{
    for (struct link *link = pool->sends.first; link;) {
        struct buffered_send *entry = (struct buffered_send *)link;
        link = link->next;
        if (!request_is_complete(entry->send)) {
            if (scans_all)
                continue;
            return;
        }
        int error = request_finish(entry->send, NULL);
        pool->error = error ? error : pool->error;
        pool->used -= entry->bytes;
        list_remove(&pool->sends, &entry->link);
        free(entry);
    }
}

static int make_room(struct bsend_pool *pool, int64_t bytes)
{
    reap(pool, false);
    if (pool->buffer == MPI_BUFFER_AUTOMATIC || bytes <= pool->size - pool->used)
        return MPI_SUCCESS;
    engine_drain();
    reap(pool, true);
    if (bytes <= pool->size - pool->used)
        return MPI_SUCCESS;
    return fail(MPI_ERR_BUFFER,
                "a message of %" PRId64 " bytes does not fit the attached buffer, which has %" PRId64
                " of %" PRId64 " bytes free; attach a larger one, or MPI_BUFFER_AUTOMATIC",
                bytes, pool->size - pool->used, pool->size);
}

static struct bsend_pool *pool_for(const struct comm *comm)
{
    if (comm->bsend_pool)
        return comm->bsend_pool;
    return comm->session && comm->session->bsend_pool ? comm->session->bsend_pool : bsend_process_pool;
}

int bsend(const struct envelope *envelope, const struct payload *payload)
{
    struct bsend_pool *pool = pool_for(envelope->comm);
    if (!pool)
        return fail(MPI_ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first");
    int error = make_room(pool, payload->bytes);
    if (error || send_fast_path(envelope, payload))
        return error;
    struct buffered_send *entry = malloc(sizeof *entry + payload->bytes);
    if (!entry)
        return fail_no_memory("a copy of the message");
    error = payload_read(payload, 0, entry->data, payload->bytes);
    struct payload copy = payload_of_bytes(entry->data, payload->bytes);
    if (!error)
        error = send_start(envelope, &copy, &entry->send);
    if (error || !entry->send) {
        free(entry);
        return error;
    }
    entry->number = pool->send_count++;
    entry->bytes = payload->bytes;
    pool->used += payload->bytes;
    list_append(&pool->sends, &entry->link);
    return MPI_SUCCESS;
}

int bsend_pool_attach(struct bsend_pool **slot, void *buffer, int64_t size)
{
    if (buffer == MPI_BUFFER_AUTOMATIC)
        size = 0;
    if (size < 0)
        return fail(MPI_ERR_ARG, "size is %" PRId64 ", but must be at least 0", size);
    if (!buffer && size > 0)
        return fail(MPI_ERR_BUFFER, "buffer is a null pointer");
    if (*slot)
        return fail(MPI_ERR_BUFFER, "a buffer is attached already; detach it first");
    *slot = malloc(sizeof **slot);
    if (!*slot)
        return fail_no_memory("a buffer's bookkeeping");
    **slot = (struct bsend_pool){.buffer = buffer, .size = size, .references = 1};
    return MPI_SUCCESS;
}

static void release(struct bsend_pool *pool)
{
    if (--pool->references == 0)
        free(pool);
}

static bool flush_is_done(const struct request *request)
{
    const struct flush *flush = request->subject;
    for (const struct link *link = flush->pool->sends.first; link; link = link->next) {
        const struct buffered_send *entry = (const struct buffered_send *)link;
        if (entry->number < flush->end && !request_is_complete(entry->send))
            return false;
    }
    return true;
}

static int flush_destroy(struct request *request)
{
    struct bsend_pool *pool = ((struct flush *)request->subject)->pool;
    free(request->subject);
    reap(pool, false);
    int error = pool->error;
    pool->error = MPI_SUCCESS;
    release(pool);
    return error;
}

int bsend_pool_flush(struct bsend_pool *pool, struct comm *comm, struct request **result)
{
    static const struct request_class class = {
        .noun = "a flush of buffered sends", .is_done = flush_is_done, .destroy = flush_destroy};
    struct request *request = request_already_complete;
    if (pool) {
        struct flush *flush = malloc(sizeof *flush);
        int error = flush ? request_create(&class, comm, flush, &request) : fail_no_memory("a request");
        if (error) {
            free(flush);
            return error;
        }
        *flush = (struct flush){pool, pool->send_count};
        pool->references++;
    }
    if (!result)
        return request_finish(request, NULL);
    *result = request;
    return MPI_SUCCESS;
}

int bsend_pool_close(struct bsend_pool **slot)
{
    struct bsend_pool *pool = *slot;
    if (!pool)
        return MPI_SUCCESS;
    *slot = NULL;
    int error = bsend_pool_flush(pool, NULL, NULL);
    release(pool);
    return error;
}

int bsend_pool_detach(struct bsend_pool **slot, void *buffer_address, int64_t *size)
{
    *(void **)buffer_address = *slot ? (*slot)->buffer : NULL;
    *size = *slot ? (*slot)->size : 0;
    return bsend_pool_close(slot);
}
