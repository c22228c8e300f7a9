#include "transport/fabric/registration_cache.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/range_table.h"
#include "boot/boot.h"
#include "memory/gpu.h"
#include "memory/lasting_memory.h"
#include "os/fork_count.h"
#include "os/large_stack.h"
#include "os/memory_limits.h"
#include "transport/fabric/endpoint.h"
#include "transport/fabric/memory_monitor.h"

/* Some cards have only tens of thousands for all ranks of a host. */
enum { ENTRY_LIMIT = 512 };

/* Why the pages at some addresses are known to be the same as before. */
struct evidence {
    enum { NO_EVIDENCE, BY_MONITOR, BY_LIFETIME, BY_BUFFER_ID } kind;
    uint64_t buffer_id;
};

struct cache_entry {
    struct fabric_registration own;
    struct address_range range;
    struct evidence evidence; /* NO_EVIDENCE unless it is in the table */
    int users;
    struct link idle_link;
};

int registrations_in_use;

static struct {
    struct range_table table; /* no entry contains another */
    struct list idle;         /* those of the table without a user, the longest unused first */
    int64_t idle_bytes;
    int64_t idle_limit;
    enum { CACHE_UNOPENED, CACHE_ON, CACHE_OFF } state;
} cache;

static const struct address_range all_addresses = {0, UINTPTR_MAX};

static struct cache_entry *entry_of(struct address_range *range)
{
    return range ? CONTAINER_OF(range, struct cache_entry, range) : NULL;
}

/* Leaving the cache */

static int deregister_with_provider(void *memory)
{
    provider->deregister(memory);
    return 0;
}

static void destroy(struct cache_entry *entry)
{
    large_stack_call(deregister_with_provider, &entry->own.memory);
    free(entry);
}

static void leave_idle_list(struct cache_entry *entry)
{
    list_remove(&cache.idle, &entry->idle_link);
    cache.idle_bytes -= (int64_t)range_length(entry->range);
}

/* One that is in use stays registered for its users. */
static void drop(struct cache_entry *entry)
{
    range_table_remove(&cache.table, &entry->range);
    entry->evidence.kind = NO_EVIDENCE;
    if (entry->users == 0) {
        leave_idle_list(entry);
        destroy(entry);
    }
}

/* False if all are in use. */
static bool evict_oldest(void)
{
    if (!cache.idle.first)
        return false;
    drop(CONTAINER_OF(cache.idle.first, struct cache_entry, idle_link));
    return true;
}

static void evict_down_to(int64_t idle_bytes)
{
    while (cache.idle_bytes > idle_bytes && evict_oldest())
        continue;
}

void registrations_invalidate(struct address_range pages)
{
    for (struct cache_entry *entry; (entry = entry_of(range_table_overlapping(&cache.table, pages)));)
        drop(entry);
}

/* Nothing else would say that these hold memory which the program has freed. */
static void end_lifetime(struct address_range range)
{
    for (int position = range_table_position(&cache.table, range.end - 1);
         position >= 0 && cache.table.items[position]->end > range.start; position--)
        if (entry_of(cache.table.items[position])->evidence.kind == BY_LIFETIME)
            drop(entry_of(cache.table.items[position]));
}

void registration_cache_poll(void)
{
    memory_monitor_poll();
}

void registration_cache_clear(void)
{
    registrations_invalidate(all_addresses);
    memory_monitor_stop();
}

/* Evidence */

/* The provider pins its own queues and buffers within `ulimit -l` too, and cannot make room by evicting. */
static int64_t choose_idle_limit(void)
{
    int64_t host_memory = maximum(sysconf(_SC_PHYS_PAGES), 0) * getpagesize();
    int64_t share = host_memory / 8 / maximum(boot.local_size, 1);
    return fabric_port.is_offloaded ? minimum(share, memory_lock_limit() / 2) : share;
}

static bool is_cache_on(void)
{
    if (cache.state == CACHE_UNOPENED) {
        cache.state = settings.registration_cache == REGISTRATION_CACHE_AUTO && fork_count_start()
                          ? CACHE_ON
                          : CACHE_OFF;
        cache.idle_limit = choose_idle_limit();
        lasting_memory_has_ended = end_lifetime;
    }
    return cache.state == CACHE_ON;
}

/* With CUDA's virtual memory, one range of addresses may hold several allocations. */
static struct evidence evidence_of_buffer_id(struct address_range buffer, enum memory_type type)
{
    struct memory_info first = memory_query((void *)buffer.start);
    bool is_one_buffer = first.type == type && first.buffer_id != 0 &&
                         memory_query((void *)(buffer.end - 1)).buffer_id == first.buffer_id;
    return (struct evidence){is_one_buffer ? BY_BUFFER_ID : NO_EVIDENCE, first.buffer_id};
}

/* The monitor comes first, since it also protects a program that frees memory too early. */
static struct evidence evidence_for_host(struct address_range buffer)
{
    enum watch_result watch = memory_monitor_watch(buffer);
    if (watch != WATCH_IMPOSSIBLE)
        return (struct evidence){watch == WATCH_STANDS ? BY_MONITOR : NO_EVIDENCE, 0};
    if (lasting_memory_contains(buffer))
        return (struct evidence){BY_LIFETIME, 0};
    return evidence_of_buffer_id(buffer, MEMORY_PINNED);
}

/* Registering */

static int register_with_provider(void *memory)
{
    return provider->register_memory(memory);
}

static bool try_to_register(struct cache_entry *entry, struct fabric_memory memory)
{
    entry->own.memory = memory;
    return large_stack_call(register_with_provider, &entry->own.memory);
}

/* Registering private memory for reading alone may pin a page that is shared, such as the page of zeros, and
 * that the program's next write replaces. So an entry that stays is writable, which also serves both
 * directions. */
static struct fabric_memory widen(struct fabric_memory memory, struct evidence evidence)
{
    struct mapping mapping;
    if (evidence.kind == BY_MONITOR) {
        struct address_range pages = range_in_pages(range_of(memory.address, memory.length));
        return (struct fabric_memory){(void *)pages.start, range_length(pages), true, .gpu = memory.gpu};
    }
    if (evidence.kind == BY_LIFETIME && !memory.is_writable)
        memory.is_writable =
            mapping_find((uintptr_t)memory.address, &mapping) && mapping.is_private_and_writable;
    return memory;
}

/* A provider does not say why it refuses. The memory may have become read-only, or a limit may be reached. */
static bool register_entry(struct cache_entry *entry, struct fabric_memory wanted)
{
    struct fabric_memory widened = widen(wanted, entry->evidence);
    while (!try_to_register(entry, widened)) {
        if (widened.is_writable != wanted.is_writable && try_to_register(entry, wanted)) {
            entry->evidence.kind = NO_EVIDENCE;
            return true;
        }
        if (!cache.idle.first)
            return false;
        evict_down_to(minimum(cache.idle_bytes / 2, cache.idle_bytes - (int64_t)wanted.length));
    }
    return true;
}

/* It takes the place of those that it contains, or that contain it and were of no use. */
static bool add_to_table(struct cache_entry *entry)
{
    for (struct cache_entry *other; (other = entry_of(range_table_containing(&cache.table, entry->range)));)
        drop(other);
    for (int position = range_table_position(&cache.table, entry->range.end - 1);
         position >= 0 && cache.table.items[position]->start >= entry->range.start; position--)
        if (range_contains(entry->range, *cache.table.items[position]))
            drop(entry_of(cache.table.items[position]));
    return (cache.table.count < ENTRY_LIMIT || evict_oldest()) &&
           range_table_add(&cache.table, &entry->range);
}

static struct cache_entry *create(struct fabric_memory wanted, struct evidence evidence)
{
    struct cache_entry *entry = malloc(sizeof *entry);
    if (!entry)
        return NULL;
    *entry = (struct cache_entry){.evidence = evidence, .users = 1};
    if (!register_entry(entry, wanted)) {
        free(entry);
        return NULL;
    }
    const struct fabric_memory *memory = &entry->own.memory;
    entry->own.registration = (struct registration){memory->key, (int64_t)memory->key_length};
    entry->range = range_of(memory->address, memory->length);
    if (entry->evidence.kind != NO_EVIDENCE && !add_to_table(entry))
        entry->evidence.kind = NO_EVIDENCE;
    fabric_counters.registrations++;
    return entry;
}

/* Looking up */

static struct cache_entry *find(struct address_range buffer, bool is_writable)
{
    struct cache_entry *entry = entry_of(range_table_containing(&cache.table, buffer));
    return entry && (entry->own.memory.is_writable || !is_writable) ? entry : NULL;
}

static struct cache_entry *reuse(struct cache_entry *entry)
{
    if (entry->users++ == 0)
        leave_idle_list(entry);
    return entry;
}

/* Before Linux 5.12, a fork could leave the pinned pages to the child, and give the parent copies. */
static struct cache_entry *find_or_create(struct fabric_memory wanted)
{
    struct address_range buffer = range_of(wanted.address, wanted.length);
    if (fork_has_happened())
        registrations_invalidate(all_addresses);
    struct cache_entry *entry = find(buffer, wanted.is_writable);
    if (entry && entry->evidence.kind == BY_LIFETIME)
        return reuse(entry);
    struct evidence evidence =
        wanted.gpu == NO_GPU ? evidence_for_host(buffer) : evidence_of_buffer_id(buffer, MEMORY_DEVICE);
    entry = find(buffer, wanted.is_writable);
    bool is_valid =
        entry && entry->evidence.kind == evidence.kind && entry->evidence.buffer_id == evidence.buffer_id;
    return is_valid ? reuse(entry) : create(wanted, evidence);
}

/* A card cannot reach managed memory, which moves. */
static bool is_within_reach(const struct payload *memory)
{
    return !memory->kind || (fabric_port.takes_gpu_memory && !memory->kind->is_mixed &&
                             memory_query(payload_start(memory)).type == MEMORY_DEVICE);
}

struct fabric_registration *registration_acquire(const struct payload *memory, bool is_writable)
{
    if (!is_within_reach(memory))
        return NULL;
    struct fabric_memory wanted = {.address = payload_start(memory),
                                   .length = memory->bytes,
                                   .is_writable = is_writable,
                                   .gpu = memory->kind ? memory->kind->gpu->device : NO_GPU};
    struct cache_entry *entry = wanted.length > 0 && is_cache_on()
                                    ? find_or_create(wanted)
                                    : create(wanted, (struct evidence){NO_EVIDENCE, 0});
    registrations_in_use += entry != NULL;
    return entry ? &entry->own : NULL;
}

void registration_release(struct fabric_registration *registration)
{
    struct cache_entry *entry = CONTAINER_OF(registration, struct cache_entry, own);
    ASSERT(entry->users > 0);
    registrations_in_use--;
    if (--entry->users > 0)
        return;
    if (entry->evidence.kind == NO_EVIDENCE) {
        destroy(entry);
        return;
    }
    list_append(&cache.idle, &entry->idle_link);
    cache.idle_bytes += (int64_t)range_length(entry->range);
    if ((int64_t)range_length(entry->range) > cache.idle_limit)
        drop(entry);
    evict_down_to(cache.idle_limit);
}
