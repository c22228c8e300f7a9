/* Events: a message that comes before its receive, on the communicator that a registration is bound to.
 *
 * The engine reports one from the middle of matching, where no user's code may run. So each registration
 * queues its instances, and a task hands them to the callback at the next poll. They need only
 * MPI_T_CB_REQUIRE_NONE there, since they run one at a time and without the lock. What does not fit the queue
 * is dropped.
 */
#include <stdlib.h>
#include <string.h>

#include "base/assert.h"
#include "base/library_lock.h"
#include "base/setting_table.h"
#include "engine/counters.h"
#include "engine/wait.h"
#include "mpit/catalogue.h"
#include "object/info.h"
#include "os/clock.h"

enum { QUEUE_LENGTH = 1024, CLOCK_SOURCE = 0 };
enum { ELEMENT_SOURCE, ELEMENT_TAG, ELEMENT_BYTES, ELEMENTS };

static const MPI_T_cb_safety safeties[] = {MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_MPI_RESTRICTED,
                                           MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE};

struct MPI_T_event_instance_t {
    MPI_Count elements[ELEMENTS];
    MPI_Count timestamp;
};

struct callback {
    MPI_T_event_cb_function *function;
    void *data;
};

struct MPI_T_event_registration_t {
    struct link link;
    struct comm_id comm;
    struct callback callbacks[LENGTH_OF(safeties)];
    MPI_T_event_dropped_cb_function *dropped_handler;

    struct task task; /* started while `is_busy` */
    bool is_busy;
    bool is_delivering;
    uint64_t queued; /* these two only rise */
    uint64_t delivered;
    MPI_Count dropped;
    struct MPI_T_event_instance_t queue[QUEUE_LENGTH];

    /* A registration that is freed during a delivery is destroyed after it. */
    bool is_freed;
    MPI_T_event_free_cb_function *free_callback;
    void *free_data;
};

_Static_assert(offsetof(struct MPI_T_event_registration_t, link) == 0, "a handle is its link's address");

static struct list registrations;

static struct item_label source_label(int index)
{
    (void)index;
    return (struct item_label){"engine", "The matching engine, with the host's monotonic clock."};
}

static struct item_label event_label(int index)
{
    (void)index;
    return (struct item_label){"unexpected_message",
                               "A point-to-point message arrived before its receive was posted."};
}

const struct catalogue sources = {1, source_label};
const struct catalogue events = {1, event_label};
const struct enumeration event_elements = {"unexpected_message", "source|tag|bytes"};

int source_describe(int index, struct tool_labels labels, MPI_T_source_order *ordering,
                    MPI_Count *ticks_per_second, MPI_Count *max_ticks, struct info **info)
{
    int error = catalogue_describe(&sources, index, labels);
    if (error)
        return error;
    /* Each registration's instances are in order, but the queues of two are emptied one after the other. */
    STORE(ordering, MPI_T_SOURCE_UNORDERED);
    STORE(ticks_per_second, SECOND);
    STORE(max_ticks, INT64_MAX);
    return info ? info_create(info) : MPI_SUCCESS;
}

int source_get_timestamp(int index, MPI_Count *timestamp)
{
    int error = catalogue_check(&sources, index);
    if (!error)
        *timestamp = clock_now();
    return error;
}

int event_describe(int index, struct tool_labels labels, int *verbosity, MPI_Datatype *datatypes,
                   MPI_Aint *displacements, int *count, MPI_T_enum *enumeration, struct info **info,
                   int *bind)
{
    int error = catalogue_describe(&events, index, labels);
    if (error)
        return error;
    for (int element = 0; count && element < minimum(*count, ELEMENTS); element++) {
        if (datatypes)
            datatypes[element] = MPI_COUNT;
        if (displacements)
            displacements[element] = element * (MPI_Aint)sizeof(MPI_Count);
    }
    STORE(count, ELEMENTS);
    STORE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    STORE(enumeration, enumeration_handle(SETTING_COUNT));
    STORE(bind, MPI_T_BIND_MPI_COMM);
    return info ? info_create(info) : MPI_SUCCESS;
}

/* The callback with the lowest safety level, as the standard asks. */
static struct callback chosen_callback(MPI_T_event_registration registration)
{
    for (size_t level = 0; level < LENGTH_OF(safeties); level++)
        if (registration->callbacks[level].function)
            return registration->callbacks[level];
    return (struct callback){0};
}

static void enqueue(MPI_T_event_registration registration, struct MPI_T_event_instance_t instance)
{
    if (registration->queued - registration->delivered == QUEUE_LENGTH)
        registration->dropped++;
    else
        registration->queue[registration->queued++ % QUEUE_LENGTH] = instance;
    if (!registration->is_busy)
        task_start(&registration->task);
    registration->is_busy = true;
}

static void observe(const struct header *header, int64_t bytes)
{
    for (struct link *link = registrations.first; link; link = link->next) {
        MPI_T_event_registration each = (MPI_T_event_registration)link;
        bool is_bound = each->comm.slot == header->slot && each->comm.generation == header->generation;
        if (is_bound && !each->is_freed && chosen_callback(each).function)
            enqueue(each, (struct MPI_T_event_instance_t){{header->source, header->tag, bytes}, clock_now()});
    }
}

static MPI_T_event_instance oldest_instance(MPI_T_event_registration registration)
{
    return &registration->queue[registration->delivered % QUEUE_LENGTH];
}

static void deliver_oldest(MPI_T_event_registration registration)
{
    ASSERT(registration->queued - registration->delivered <= QUEUE_LENGTH);
    struct callback callback = chosen_callback(registration);
    MPI_T_event_instance instance = oldest_instance(registration);
    if (callback.function) {
        struct caller outer = callback_begin();
        callback.function(instance, registration, MPI_T_CB_REQUIRE_NONE, callback.data);
        callback_end(outer);
    }
    registration->delivered++;
}

static void report_dropped(MPI_T_event_registration registration)
{
    MPI_T_event_dropped_cb_function *handler = registration->dropped_handler;
    void *data = chosen_callback(registration).data;
    MPI_Count count = registration->dropped;
    registration->dropped = 0;
    if (handler) {
        struct caller outer = callback_begin();
        handler(count, registration, CLOCK_SOURCE, MPI_T_CB_REQUIRE_NONE, data);
        callback_end(outer);
    }
}

static void destroy(MPI_T_event_registration registration)
{
    list_remove(&registrations, &registration->link);
    if (!registrations.first)
        engine_callbacks.unexpected_message = NULL;
    if (registration->free_callback) {
        struct caller outer = callback_begin();
        registration->free_callback(registration, MPI_T_CB_REQUIRE_NONE, registration->free_data);
        callback_end(outer);
    }
    free(registration);
}

/* A callback may poll or free its registration, and so come here again. The outer call does the work. */
static bool deliver(struct task *task)
{
    MPI_T_event_registration registration = CONTAINER_OF(task, struct MPI_T_event_registration_t, task);
    if (registration->is_delivering)
        return false;
    registration->is_delivering = true;
    while (registration->delivered < registration->queued || registration->dropped) {
        if (registration->delivered < registration->queued)
            deliver_oldest(registration);
        else
            report_dropped(registration);
    }
    registration->is_delivering = false;
    if (registration->is_busy)
        task_stop(task);
    registration->is_busy = false;
    if (registration->is_freed)
        destroy(registration);
    return true;
}

int registration_create(int index, const void *object, MPI_T_event_registration *registration)
{
    int error = catalogue_check(&events, index);
    if (error)
        return error;
    struct comm *comm;
    if (!object || check_comm(*(const MPI_Comm *)object, "obj_handle", &comm))
        return MPI_T_ERR_INVALID;
    *registration = calloc(1, sizeof **registration);
    if (!*registration)
        return MPI_T_ERR_OUT_OF_HANDLES;
    (*registration)->comm = comm_own_id(comm);
    (*registration)->task.step = deliver;
    list_append(&registrations, &(*registration)->link);
    engine_callbacks.unexpected_message = observe;
    return MPI_SUCCESS;
}

static int check_registration(MPI_T_event_registration registration)
{
    int error = tool_check_member(&registrations, registration, MPI_T_ERR_INVALID_HANDLE);
    if (error)
        return error;
    return registration->is_freed ? MPI_T_ERR_INVALID_HANDLE : MPI_SUCCESS;
}

int registration_free(MPI_T_event_registration registration, void *data,
                      MPI_T_event_free_cb_function *callback)
{
    int error = check_registration(registration);
    if (error)
        return error;
    registration->is_freed = true;
    registration->free_callback = callback;
    registration->free_data = data;
    deliver(&registration->task);
    return MPI_SUCCESS;
}

/* The callbacks are cleared first, so that the lock is held throughout the loop. */
void registrations_free_all(void)
{
    for (struct link *link = registrations.first, *next; link; link = next) {
        next = link->next;
        MPI_T_event_registration registration = (MPI_T_event_registration)link;
        memset(registration->callbacks, 0, sizeof registration->callbacks);
        registration->dropped_handler = NULL;
        registration->is_freed = true;
        deliver(&registration->task);
    }
}

static int find_callback(MPI_T_event_registration registration, MPI_T_cb_safety safety,
                         struct callback **found)
{
    int error = check_registration(registration);
    if (error)
        return error;
    for (size_t level = 0; level < LENGTH_OF(safeties); level++) {
        if (safeties[level] == safety) {
            *found = &registration->callbacks[level];
            return MPI_SUCCESS;
        }
    }
    return MPI_T_ERR_INVALID;
}

int registration_set_callback(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *data,
                              MPI_T_event_cb_function *callback)
{
    struct callback *found;
    int error = find_callback(registration, safety, &found);
    if (!error)
        *found = (struct callback){callback, data};
    return error;
}

int registration_set_dropped_handler(MPI_T_event_registration registration,
                                     MPI_T_event_dropped_cb_function *handler)
{
    int error = check_registration(registration);
    if (!error)
        registration->dropped_handler = handler;
    return error;
}

int registration_hints(MPI_T_event_registration registration, MPI_T_cb_safety safety, struct info **used)
{
    struct callback *found;
    int error = find_callback(registration, safety, &found);
    if (!error && used)
        error = info_create(used);
    return error;
}

/* An instance is valid during its callback alone. `result` is where the call writes. */
static int check_instance(MPI_T_event_instance instance, const void *result)
{
    int error = tool_check_initialized();
    if (error)
        return error;
    for (struct link *link = registrations.first; link; link = link->next) {
        MPI_T_event_registration each = (MPI_T_event_registration)link;
        if (each->is_delivering && instance == oldest_instance(each))
            return result ? MPI_SUCCESS : MPI_T_ERR_INVALID;
    }
    return MPI_T_ERR_INVALID_HANDLE;
}

int instance_read(MPI_T_event_instance instance, int element, void *buffer)
{
    int error = check_instance(instance, buffer);
    if (error)
        return error;
    if (element < 0 || element >= ELEMENTS)
        return MPI_T_ERR_INVALID_INDEX;
    memcpy(buffer, &instance->elements[element], sizeof(MPI_Count));
    return MPI_SUCCESS;
}

int instance_copy(MPI_T_event_instance instance, void *buffer)
{
    int error = check_instance(instance, buffer);
    if (!error)
        memcpy(buffer, instance->elements, sizeof instance->elements);
    return error;
}

int instance_get_timestamp(MPI_T_event_instance instance, MPI_Count *timestamp)
{
    int error = check_instance(instance, timestamp);
    if (!error)
        *timestamp = instance->timestamp;
    return error;
}

int instance_get_source(MPI_T_event_instance instance, int *source)
{
    int error = check_instance(instance, source);
    if (!error)
        *source = CLOCK_SOURCE;
    return error;
}
