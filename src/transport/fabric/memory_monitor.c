#include "transport/fabric/memory_monitor.h"

#include <stdlib.h>

#include "base/range_table.h"
#include "os/userfaultfd.h"

enum { RECORD_LIMIT = 4096 };

/* Nothing says when a mapping that cannot be watched is replaced, so it is looked at again after this many
 * uses. */
enum { REFUSALS = 16 };

/* What is known of a mapping, or of what is left of it. Reading /proc each time would take too long. */
struct record {
    struct address_range pages;
    int refusals_left; /* zero if it is registered with userfaultfd */
};

static struct {
    enum { MONITOR_STOPPED, MONITOR_RUNNING, MONITOR_UNAVAILABLE } state;
    struct range_table records; /* they do not overlap */
} monitor;

static const struct address_range all_addresses = {0, UINTPTR_MAX};

static struct record *record_of(struct address_range *pages)
{
    return pages ? CONTAINER_OF(pages, struct record, pages) : NULL;
}

/* NULL if it is empty, or memory ran out. */
static struct record *add_record(struct record model)
{
    struct record *record = model.pages.start < model.pages.end ? malloc(sizeof *record) : NULL;
    if (!record)
        return NULL;
    *record = model;
    if (range_table_add(&monitor.records, &record->pages))
        return record;
    free(record);
    return NULL;
}

static void cut_from_records(struct address_range pages)
{
    for (struct record *record; (record = record_of(range_table_overlapping(&monitor.records, pages)));) {
        range_table_remove(&monitor.records, &record->pages);
        add_record((struct record){{record->pages.start, pages.start}, record->refusals_left});
        add_record((struct record){{pages.end, record->pages.end}, record->refusals_left});
        free(record);
    }
}

static void forget(struct address_range pages)
{
    cut_from_records(pages);
    registrations_invalidate(pages);
}

void memory_monitor_poll(void)
{
    for (struct userfaultfd_event event;
         monitor.state == MONITOR_RUNNING && userfaultfd_take_event(&event);) {
        if (event.is_still_registered)
            registrations_invalidate(event.pages);
        else
            forget(event.pages);
    }
}

static bool start(void)
{
    if (monitor.state == MONITOR_STOPPED)
        monitor.state = userfaultfd_start() ? MONITOR_RUNNING : MONITOR_UNAVAILABLE;
    return monitor.state == MONITOR_RUNNING;
}

static bool can_be_watched(const struct mapping *mapping)
{
    return mapping->is_private_and_writable && mapping->is_anonymous;
}

/* Beyond the buffer, another thread may put a file in the mapping's place after the first look. */
static bool register_mapping(uintptr_t address, const struct mapping *mapping)
{
    if (!can_be_watched(mapping) || !start() || !userfaultfd_register(mapping->range))
        return false;
    struct mapping now;
    if (mapping_find(address, &now) && can_be_watched(&now) && range_contains(now.range, mapping->range))
        return true;
    userfaultfd_unregister(mapping->range);
    forget(mapping->range);
    return false;
}

/* Registrations within a mapping that was not watched are those of an earlier one. */
static struct record *learn_mapping(uintptr_t address)
{
    struct mapping mapping;
    if (!mapping_find(address, &mapping))
        return NULL;
    if (monitor.records.count >= RECORD_LIMIT)
        forget(all_addresses);
    bool is_registered = register_mapping(address, &mapping);
    memory_monitor_poll();
    if (is_registered)
        registrations_invalidate(mapping.range);
    cut_from_records(mapping.range);
    return add_record((struct record){mapping.range, is_registered ? 0 : REFUSALS});
}

static enum watch_result refuse(struct record *record)
{
    if (record && record->refusals_left > 1)
        record->refusals_left--;
    else if (record)
        cut_from_records(record->pages);
    return WATCH_IMPOSSIBLE;
}

/* Watches the part of the buffer that lies in one mapping, and takes it off. A record is out of date if its
 * mapping has been split, as by mprotect, or replaced without an event, as by shmat. */
static enum watch_result watch_first_part(struct address_range *buffer)
{
    struct address_range first_byte = {buffer->start, buffer->start + 1};
    struct record *record = record_of(range_table_containing(&monitor.records, first_byte));
    for (bool is_new = !record;; is_new = true) {
        if (is_new)
            record = learn_mapping(buffer->start);
        if (!record || record->refusals_left > 0)
            return refuse(record);
        struct address_range part = {buffer->start,
                                     minimum((int64_t)buffer->end, (int64_t)record->pages.end)};
        enum userfaultfd_state state = userfaultfd_check(part);
        if (state == PAGES_REGISTERED) {
            buffer->start = part.end;
            return WATCH_STANDS;
        }
        if (state == PAGES_CHANGING || is_new)
            return WATCH_NOT_NOW;
    }
}

/* A static array often starts in the last page that comes from the program's file. Other variables live
 * there, so the program does not unmap it. */
static void skip_data_boundary(struct address_range *buffer)
{
    static struct address_range boundary;
    static bool is_known;
    if (!is_known)
        boundary = program_data_boundary();
    is_known = true;
    if (buffer->start >= boundary.start && buffer->start < boundary.end)
        buffer->start = boundary.end;
}

enum watch_result memory_monitor_watch(struct address_range buffer)
{
    if (monitor.state == MONITOR_UNAVAILABLE)
        return WATCH_IMPOSSIBLE;
    skip_data_boundary(&buffer);
    memory_monitor_poll();
    enum watch_result result = WATCH_STANDS;
    while (result == WATCH_STANDS && buffer.start < buffer.end)
        result = watch_first_part(&buffer);
    /* The thread may have read an event between the first poll and a check. */
    memory_monitor_poll();
    return result;
}

void memory_monitor_stop(void)
{
    if (monitor.state != MONITOR_RUNNING)
        return;
    memory_monitor_poll();
    for (int index = 0; index < monitor.records.count; index++)
        if (record_of(monitor.records.items[index])->refusals_left == 0)
            userfaultfd_unregister(*monitor.records.items[index]);
    forget(all_addresses);
    userfaultfd_stop();
    monitor.state = MONITOR_STOPPED;
}
