/* Events reach their callbacks, and a tool's own thread may watch a program that has just one.
 *
 * run: 1 3
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "check.h"

#define OK(call) CHECK_EQUAL(call, MPI_SUCCESS)

enum { SOURCE, TAG, BYTES, ELEMENTS };
enum { FLOOD = 3000 };

struct log {
    int events;
    MPI_Count dropped;
    MPI_Count elements[ELEMENTS];
    MPI_Count timestamp;
    MPI_T_event_instance instance;
    bool is_freed;
};

static int event;

static void record(MPI_T_event_instance instance, MPI_T_event_registration registration,
                   MPI_T_cb_safety safety, void *data)
{
    struct log *log = data;
    MPI_Count tag, timestamp;
    int source;
    CHECK(registration && safety == MPI_T_CB_REQUIRE_NONE && !log->is_freed);
    OK(MPI_T_event_copy(instance, log->elements));
    OK(MPI_T_event_read(instance, TAG, &tag));
    OK(MPI_T_event_get_source(instance, &source));
    OK(MPI_T_event_get_timestamp(instance, &timestamp));
    CHECK(tag == log->elements[TAG] && source == 0 && timestamp >= log->timestamp);
    CHECK_EQUAL(MPI_T_event_read(instance, ELEMENTS, &tag), MPI_T_ERR_INVALID_INDEX);
    log->timestamp = timestamp;
    log->instance = instance;
    log->events++;
}

static void note_freed(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *data)
{
    CHECK(registration && safety == MPI_T_CB_REQUIRE_NONE);
    ((struct log *)data)->is_freed = true;
}

static void note_dropped(MPI_Count count, MPI_T_event_registration registration, int source,
                         MPI_T_cb_safety safety, void *data)
{
    CHECK(registration && source == 0 && safety == MPI_T_CB_REQUIRE_NONE);
    ((struct log *)data)->dropped += count;
}

static MPI_T_event_registration watch(MPI_Comm comm, MPI_T_event_cb_function *callback, struct log *log)
{
    MPI_T_event_registration registration;
    OK(MPI_T_event_handle_alloc(event, &comm, MPI_INFO_NULL, &registration));
    OK(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, log,
                                     callback));
    OK(MPI_T_event_set_dropped_handler(registration, note_dropped));
    OK(MPI_T_source_get_timestamp(0, &log->timestamp));
    return registration;
}

/* Each rank gets one message from the rank before it, and has no receive posted when it comes. */
static void pass_early(MPI_Comm comm, int tag)
{
    int rank, size;
    char bytes[2][12] = {0};
    MPI_Request request;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Isend(bytes[0], sizeof bytes[0], MPI_CHAR, (rank + 1) % size, tag, comm, &request);
    MPI_Probe(MPI_ANY_SOURCE, tag, comm, MPI_STATUS_IGNORE);
    MPI_Recv(bytes[1], sizeof bytes[1], MPI_CHAR, MPI_ANY_SOURCE, tag, comm, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void check_empty_and_free(MPI_Info info)
{
    int keys;
    MPI_Info_get_nkeys(info, &keys);
    CHECK_EQUAL(keys, 0);
    MPI_Info_free(&info);
}

static void test_descriptions(void)
{
    char name[16];
    int count = 2, length = sizeof name, bind, value;
    MPI_Datatype datatypes[ELEMENTS] = {MPI_INT, MPI_INT, MPI_INT};
    MPI_Aint displacements[ELEMENTS];
    MPI_T_enum elements;
    MPI_Info info;
    OK(MPI_T_event_get_index("unexpected_message", &event));
    OK(MPI_T_event_get_info(event, NULL, NULL, NULL, datatypes, displacements, &count, &elements, &info, NULL,
                            NULL, &bind));
    CHECK(count == ELEMENTS && bind == MPI_T_BIND_MPI_COMM && displacements[TAG] == sizeof(MPI_Count));
    CHECK(datatypes[TAG] == MPI_COUNT && datatypes[BYTES] == MPI_INT);
    OK(MPI_T_enum_get_item(elements, TAG, &value, name, &length));
    CHECK(strcmp(name, "tag") == 0);
    check_empty_and_free(info);

    MPI_Count ticks_per_second;
    OK(MPI_T_source_get_num(&count));
    OK(MPI_T_source_get_info(count - 1, NULL, NULL, NULL, NULL, NULL, &ticks_per_second, NULL, NULL));
    CHECK_EQUAL(ticks_per_second, 1000000000);
    CHECK_EQUAL(MPI_T_source_get_timestamp(count, &ticks_per_second), MPI_T_ERR_INVALID_INDEX);
}

static void test_delivery(void)
{
    struct log log = {0}, elsewhere = {0}, less_apt = {0};
    MPI_T_event_registration registration = watch(MPI_COMM_WORLD, record, &log);
    MPI_T_event_registration other = watch(MPI_COMM_SELF, record, &elsewhere);
    OK(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE, MPI_INFO_NULL,
                                     &less_apt, record));
    MPI_Barrier(MPI_COMM_WORLD);
    pass_early(MPI_COMM_WORLD, 7);
    MPI_Barrier(MPI_COMM_WORLD);
    OK(MPI_T_event_handle_free(registration, &log, note_freed));
    OK(MPI_T_event_handle_free(other, NULL, NULL));
    CHECK(log.is_freed && log.events == 1 && elsewhere.events == 0 && less_apt.events == 0);
    CHECK_EQUAL(log.elements[SOURCE], (world_rank + world_size - 1) % world_size);
    CHECK(log.elements[TAG] == 7 && log.elements[BYTES] == 12);
    CHECK_EQUAL(MPI_T_event_copy(log.instance, log.elements), MPI_T_ERR_INVALID_HANDLE);
    CHECK_EQUAL(MPI_T_event_handle_free(registration, NULL, NULL), MPI_T_ERR_INVALID_HANDLE);
}

/* No event is delivered while this runs, so the queue overflows. */
static void flood_and_free(MPI_T_event_instance instance, MPI_T_event_registration registration,
                           MPI_T_cb_safety safety, void *data)
{
    struct log *log = data;
    record(instance, registration, safety, log);
    if (log->events > 1)
        return;
    for (int message = 0; message < FLOOD; message++)
        pass_early(MPI_COMM_SELF, 2);
    OK(MPI_T_event_handle_free(registration, log, note_freed));
    CHECK(log->events == 1 && !log->is_freed);
}

static void test_dropping(void)
{
    struct log log = {0};
    watch(MPI_COMM_SELF, flood_and_free, &log);
    pass_early(MPI_COMM_SELF, 1);
    for (int flag; !log.is_freed;)
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
    CHECK(log.dropped > 0);
    CHECK_EQUAL(log.events + log.dropped, 1 + FLOOD);
}

/* Leaves its registration for MPI_T_finalize to free. */
static void test_hints_and_mistakes(void)
{
    struct log log = {0};
    MPI_Info info;
    MPI_T_event_registration registration = watch(MPI_COMM_SELF, NULL, &log);
    OK(MPI_T_event_handle_set_info(registration, MPI_INFO_ENV));
    OK(MPI_T_event_handle_get_info(registration, &info));
    check_empty_and_free(info);
    OK(MPI_T_event_callback_set_info(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_ENV));
    OK(MPI_T_event_callback_get_info(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, &info));
    check_empty_and_free(info);
    CHECK_EQUAL(MPI_T_event_callback_set_info(registration, 4, MPI_INFO_NULL), MPI_T_ERR_INVALID);
    MPI_Comm null = MPI_COMM_NULL;
    CHECK_EQUAL(MPI_T_event_handle_alloc(event, &null, MPI_INFO_NULL, &registration), MPI_T_ERR_INVALID);
    CHECK_EQUAL(MPI_T_event_handle_alloc(-1, &null, MPI_INFO_NULL, &registration), MPI_T_ERR_INVALID_INDEX);
}

static atomic_bool has_seen_traffic;

static void *monitor(void *unused)
{
    int index, count;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle sent;
    OK(MPI_T_pvar_session_create(&session));
    OK(MPI_T_pvar_get_index("messages_sent", MPI_T_PVAR_CLASS_COUNTER, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &sent, &count));
    OK(MPI_T_pvar_start(session, sent));
    for (unsigned long long value = 0; value < 100; sched_yield())
        OK(MPI_T_pvar_read(session, sent, &value));
    has_seen_traffic = true;
    return unused;
}

static void test_monitor_thread(void)
{
    pthread_t thread;
    CHECK_EQUAL(pthread_create(&thread, NULL, monitor, NULL), 0);
    while (!has_seen_traffic)
        pass_early(MPI_COMM_SELF, 3);
    pthread_join(thread, NULL);
}

int main(void)
{
    int provided;
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    CHECK_EQUAL(provided, MPI_THREAD_MULTIPLE);
    test_start();
    test_descriptions();
    test_delivery();
    test_dropping();
    test_hints_and_mistakes();
    test_monitor_thread();
    OK(MPI_T_finalize());
    return test_end();
}
