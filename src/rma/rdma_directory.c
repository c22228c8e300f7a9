#include "rma/rdma_directory.h"

#include <stdlib.h>

#include "base/siphash.h"
#include "rma/rdma_control.h"

enum { FIRST_LOG_BYTES = 4 * KIB, READ_ATTEMPTS = 4, PLACE_OF_CONTROL_BLOCK = -1 };

/* An origin may be reading a log that has been outgrown, so all last as long as the window. */
struct region_log {
    struct region_log *outgrown;
    struct registration *registration;
    int64_t capacity;
    char records[];
};

static int64_t record_bytes(int64_t key_length)
{
    return (int64_t)sizeof(struct region_record) + round_up(key_length, sizeof(uint64_t));
}

static uint32_t checksum_of(const struct region_record *record, int64_t place)
{
    size_t length = record_bytes(record->key_length) - offsetof(struct region_record, generation);
    return (uint32_t)siphash((struct token){{place}}, &record->generation, length).words[0];
}

static _Atomic uint8_t *control_bytes(const struct win *win, int64_t offset)
{
    return (_Atomic uint8_t *)win->rdma->control + offset;
}

/* The owner's side */

static int64_t key_length_of(const struct registration *registration)
{
    return registration ? registration->key_length : 0;
}

static void write_record(struct region_record *record, int64_t place, struct region_record fields,
                         const struct registration *registration)
{
    fields.key_length = key_length_of(registration);
    memset(record, 0, record_bytes(fields.key_length));
    *record = fields;
    if (registration)
        memcpy(record + 1, registration->key, fields.key_length);
    record->checksum = checksum_of(record, place);
}

static void deregister(const struct region *region, void *win)
{
    rdma_deregister(win, region->value);
}

void directory_close(struct win *win)
{
    struct directory *directory = &win->rdma->directory;
    regions_visit(&directory->attached, deregister, win);
    regions_clear(&directory->attached);
    for (struct region_log *log; (log = directory->log); free(log)) {
        directory->log = log->outgrown;
        rdma_deregister(win, log->registration);
    }
}

static bool has_room(const struct directory *directory, int64_t bytes)
{
    return directory->log && directory->log_length + bytes <= directory->log->capacity;
}

static void append(struct directory *directory, uintptr_t start, int64_t bytes,
                   const struct registration *registration)
{
    int64_t place = directory->log_length;
    ASSERT(has_room(directory, record_bytes(key_length_of(registration))));
    write_record((struct region_record *)(directory->log->records + place), place,
                 (struct region_record){.generation = directory->generation, .start = start, .bytes = bytes},
                 registration);
    directory->log_length += record_bytes(key_length_of(registration));
}

static void append_attached(const struct region *region, void *directory)
{
    append(directory, region->first, (int64_t)(region->last - region->first + 1), region->value);
}

static void rewrite_log(struct directory *directory)
{
    directory->generation++;
    directory->log_length = 0;
    regions_visit(&directory->attached, append_attached, directory);
}

static void publish_log(struct win *win)
{
    const struct directory *directory = &win->rdma->directory;
    write_record(&win->rdma->control->directory.record, PLACE_OF_CONTROL_BLOCK,
                 (struct region_record){.generation = directory->generation,
                                        .start = (uintptr_t)directory->log->records,
                                        .bytes = directory->log_length},
                 directory->log->registration);
    /* Orders the change before the owner's look at its readers, and before whatever tells an origin of it. */
    full_fence();
}

static void grow_log(struct win *win)
{
    struct directory *directory = &win->rdma->directory;
    int64_t capacity = directory->log ? 2 * directory->log->capacity : FIRST_LOG_BYTES;
    struct region_log *log = calloc(1, sizeof *log + capacity);
    if (!log)
        return;
    *log = (struct region_log){directory->log, rdma_register(win, log->records, capacity), capacity};
    if (log->registration)
        directory->log = log;
    else
        free(log);
}

/* A rewritten log is at most half full, so rewriting costs a constant for each record. */
static bool make_room(struct win *win, int64_t bytes)
{
    struct directory *directory = &win->rdma->directory;
    if (has_room(directory, bytes))
        return true;
    if (!directory->log || 2 * (directory->attached_record_bytes + bytes) > directory->log->capacity)
        grow_log(win);
    if (!directory->log || directory->attached_record_bytes + bytes > directory->log->capacity)
        return false;
    rewrite_log(directory);
    publish_log(win);
    return true;
}

void rdma_attach(struct win *win, void *base, int64_t size)
{
    struct directory *directory = &win->rdma->directory;
    struct registration *registration = rdma_register(win, base, size);
    int64_t bytes = record_bytes(key_length_of(registration));
    if (make_room(win, bytes) &&
        regions_add(&directory->attached, (uintptr_t)base, size, registration) == MPI_SUCCESS) {
        directory->attached_record_bytes += bytes;
        append(directory, (uintptr_t)base, size, registration);
        publish_log(win);
    } else {
        rdma_deregister(win, registration);
    }
}

/* A reader's mark starts as its byte is cleared, so a second thread that finds no readers waits for it too.
 * A mark fails only with its reader's connection. */
static void mark_readers_stale(struct win *win)
{
    static const uint8_t mark = true;
    _Atomic uint8_t *readers = control_bytes(win, readers_offset(win));
    for (int rank = 0; rank < win->size; rank++) {
        if (!atomic_load_explicit(&readers[rank], memory_order_relaxed))
            continue;
        struct rdma_queue *queue = rdma_queue_to(win, rank);
        if (!queue)
            error_fatal("out of memory for telling rank %d of a window of a detach", rank);
        atomic_store(&readers[rank], false);
        rdma_start(rdma_operation_on_control_block(queue, RDMA_PUT, stale_marks_offset(win) + win->rank,
                                                   (void *)&mark, sizeof mark));
    }
    rdma_flush_all(win);
}

void rdma_detach(struct win *win, const void *base)
{
    struct directory *directory = &win->rdma->directory;
    const struct region *region = regions_find(&directory->attached, (uintptr_t)base);
    if (!region)
        return;
    struct registration *registration = region->value;
    regions_remove(&directory->attached, (uintptr_t)base);
    directory->attached_record_bytes -= record_bytes(key_length_of(registration));
    if (has_room(directory, record_bytes(0)))
        append(directory, (uintptr_t)base, 0, NULL);
    else
        rewrite_log(directory);
    publish_log(win);
    mark_readers_stale(win);
    rdma_deregister(win, registration);
}

/* The origin's side */

void remote_region_release(struct remote_region *region)
{
    if (!region || --region->references > 0)
        return;
    if (region->key)
        region->access->close_key(region->key);
    free(region);
}

static struct remote_region *make_region(const struct rdma_queue *queue, uint64_t start, int64_t bytes,
                                         const void *key, int64_t key_length)
{
    struct remote_region *region = malloc(sizeof *region + key_length);
    if (region) {
        *region = (struct remote_region){1, start, bytes, queue->access, NULL, key_length};
        memcpy(region->packed_key, key, key_length);
    }
    return region;
}

static struct remote_region *region_of_record(const struct rdma_queue *queue,
                                              const struct region_record *record)
{
    return make_region(queue, record->start, record->bytes, record + 1, record->key_length);
}

static bool open_key(const struct rdma_queue *queue, struct remote_region *region)
{
    if (!region->key && region->key_length > 0)
        region->key = queue->access->open_key(queue->peer, region->packed_key, region->key_length);
    return region->key;
}

static void release_value(const struct region *region, void *unused)
{
    (void)unused;
    remote_region_release(region->value);
}

static void set_latest(struct directory_cache *cache, struct remote_region *region)
{
    if (region)
        region->references++;
    remote_region_release(cache->latest);
    cache->latest = region;
}

void directory_cache_clear(struct rdma_queue *queue)
{
    struct directory_cache *cache = &queue->directory;
    set_latest(cache, NULL);
    regions_visit(&cache->regions, release_value, NULL);
    regions_clear(&cache->regions);
    remote_region_release(cache->log);
    cache->log = NULL;
    cache->log_position = 0;
}

static bool is_whole(const struct region_record *record, int64_t room, int64_t place)
{
    return room >= record_bytes(0) && record->key_length >= 0 && record->key_length <= KEY_LIMIT &&
           room >= record_bytes(record->key_length) && record->checksum == checksum_of(record, place);
}

/* False if memory ran out. */
static bool take_record(struct rdma_queue *queue, const struct region_record *record)
{
    struct regions *regions = &queue->directory.regions;
    if (record->bytes == 0) {
        const struct region *detached = regions_find(regions, record->start);
        if (detached)
            remote_region_release(detached->value);
        regions_remove(regions, record->start);
        return true;
    }
    struct remote_region *region = region_of_record(queue, record);
    if (region && regions_add(regions, record->start, record->bytes, region) == MPI_SUCCESS)
        return true;
    free(region);
    return false;
}

static bool take_records(struct rdma_queue *queue, const char *records, int64_t bytes)
{
    struct directory_cache *cache = &queue->directory;
    for (const char *end = records + bytes; records < end;) {
        const struct region_record *record = (const struct region_record *)records;
        if (!is_whole(record, end - records, cache->log_position) ||
            record->generation != cache->generation || !take_record(queue, record))
            return false;
        records += record_bytes(record->key_length);
        cache->log_position += record_bytes(record->key_length);
    }
    return true;
}

static bool read_log(struct rdma_queue *queue, const struct region_record *head)
{
    struct directory_cache *cache = &queue->directory;
    if (!cache->log || head->generation != cache->generation) {
        directory_cache_clear(queue);
        cache->generation = head->generation;
        cache->log = region_of_record(queue, head);
    }
    int64_t bytes = head->bytes - cache->log_position;
    if (bytes == 0)
        return true;
    char *records = cache->log && open_key(queue, cache->log) ? malloc(bytes) : NULL;
    if (!records)
        return false;
    struct rdma_operation *get = rdma_operation_on_region(queue, RDMA_GET, 0, cache->log);
    get->remote.local = records;
    get->remote.remote = head->start + cache->log_position;
    get->remote.bytes = bytes;
    bool is_read = rdma_try(get) && rdma_drain(queue) == MPI_SUCCESS && take_records(queue, records, bytes);
    free(records);
    return is_read;
}

static bool read_once(struct rdma_queue *queue)
{
    union region_record_space head;
    return rdma_read(queue, offsetof(struct control_block, directory), &head, sizeof head) == MPI_SUCCESS &&
           is_whole(&head.record, sizeof head, PLACE_OF_CONTROL_BLOCK) && read_log(queue, &head.record);
}

static _Atomic uint8_t *stale_mark_of(const struct rdma_queue *queue)
{
    return control_bytes(queue->win, stale_marks_offset(queue->win) + queue->rank);
}

static bool is_current(const struct rdma_queue *queue)
{
    return queue->directory.is_current && !atomic_load_explicit(stale_mark_of(queue), memory_order_acquire);
}

/* The mark is cleared first, so a detach that the read misses sets it again. */
static bool become_reader(struct rdma_queue *queue)
{
    static const uint8_t mark = true;
    atomic_store(stale_mark_of(queue), false);
    return rdma_write(queue, readers_offset(queue->win) + queue->win->rank, &mark, sizeof mark) ==
           MPI_SUCCESS;
}

static void read_directory(struct rdma_queue *queue)
{
    struct directory_cache *cache = &queue->directory;
    bool is_reader = is_current(queue);
    cache->is_current = false;
    cache->is_being_read = true;
    set_latest(cache, NULL);
    if (is_reader || become_reader(queue))
        for (int attempt = 0; attempt < READ_ATTEMPTS && !cache->is_current; attempt++)
            cache->is_current = read_once(queue);
    cache->is_being_read = false;
}

static bool is_at_rest(const struct rdma_queue *queue, uint64_t unused)
{
    (void)unused;
    return !queue->directory.is_being_read;
}

static bool covers(const struct remote_region *region, uint64_t address, int64_t bytes)
{
    return bytes <= region->bytes && address - region->start <= (uint64_t)(region->bytes - bytes);
}

/* A mark that comes during the read is for a detach that has not returned, which no operation may race. */
static struct remote_region *look_up(struct rdma_queue *queue, uint64_t address, int64_t bytes)
{
    struct directory_cache *cache = &queue->directory;
    rdma_await(queue, is_at_rest, 0);
    if (!is_current(queue) || !regions_find(&cache->regions, address))
        read_directory(queue);
    const struct region *found = cache->is_current ? regions_find(&cache->regions, address) : NULL;
    if (!found || !covers(found->value, address, bytes) || !open_key(queue, found->value))
        return NULL;
    set_latest(cache, found->value);
    return cache->latest;
}

static struct remote_region *open_only_region(struct rdma_queue *queue)
{
    const struct target *target = &queue->win->targets[queue->rank];
    const struct rank_keys *keys = keys_of(queue->win, queue->rank);
    struct remote_region *region = make_region(queue, target->address, target->size,
                                               keys->bytes + keys->control_length, keys->memory_length);
    if (region && open_key(queue, region))
        set_latest(&queue->directory, region);
    remote_region_release(region);
    return queue->directory.latest;
}

struct remote_region *directory_find(struct rdma_queue *queue, uint64_t address, int64_t bytes)
{
    struct remote_region *latest = queue->directory.latest;
    bool is_dynamic = queue->win->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    if (likely(latest && (!is_dynamic || (covers(latest, address, bytes) && is_current(queue)))))
        return latest;
    if (!rdma_reaches(queue) || queue->failure)
        return NULL;
    return is_dynamic ? look_up(queue, address, bytes) : open_only_region(queue);
}
