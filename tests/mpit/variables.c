/* Control and performance variables, enumerations and categories, before, during and after MPI.
 *
 * run: 1 DUNLIN_SPIN_TIME=77
 */
#include "check.h"

#define OK(call) CHECK_EQUAL(call, MPI_SUCCESS)

enum { TEXT = 1024, MESSAGES = 5, MESSAGE_BYTES = 40 };

static MPI_T_cvar_handle open_control(const char *name, int expected_count)
{
    int index, count;
    MPI_T_cvar_handle handle;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    CHECK_EQUAL(count, expected_count);
    return handle;
}

static MPI_T_pvar_handle open_gauge(MPI_T_pvar_session session, const char *name, int gauge_class)
{
    int index, count;
    MPI_T_pvar_handle handle;
    OK(MPI_T_pvar_get_index(name, gauge_class, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    CHECK_EQUAL(count, 1);
    return handle;
}

static unsigned long long read_gauge(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    unsigned long long value;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void test_not_initialized(void)
{
    int number;
    MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;
    CHECK_EQUAL(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    CHECK_EQUAL(MPI_T_category_get_index("settings", &number), MPI_T_ERR_NOT_INITIALIZED);
    CHECK_EQUAL(MPI_T_cvar_read(MPI_T_CVAR_HANDLE_NULL, &number), MPI_T_ERR_NOT_INITIALIZED);
    CHECK_EQUAL(MPI_T_pvar_session_create(&session), MPI_T_ERR_NOT_INITIALIZED);
    CHECK_EQUAL(MPI_T_pvar_session_free(&session), MPI_T_ERR_NOT_INITIALIZED);
    CHECK_EQUAL(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    CHECK_EQUAL(MPI_T_init_thread(-5, &number), MPI_T_ERR_INVALID);
}

static void test_texts(void)
{
    char name[8] = "xxxxxxx";
    int index;
    OK(MPI_T_category_get_index("settings", &index));
    for (int room = 0; room <= 4; room += 4) {
        int length = room;
        OK(MPI_T_category_get_info(index, name, &length, NULL, NULL, NULL, NULL, NULL));
        CHECK_EQUAL(length, sizeof "settings");
        CHECK(memcmp(name, room ? "set\0xxx" : "xxxxxxx", sizeof name) == 0);
    }
    int length = 2;
    OK(MPI_T_category_get_info(index, NULL, &length, name, NULL, NULL, NULL, NULL));
    CHECK_EQUAL(length, sizeof "settings");
}

static void test_every_control_is_found_by_name(void)
{
    int count, found;
    OK(MPI_T_cvar_get_num(&count));
    for (int index = 0; index < count; index++) {
        char name[TEXT];
        int length = TEXT, bind;
        OK(MPI_T_cvar_get_info(index, name, &length, NULL, NULL, NULL, NULL, NULL, &bind, NULL));
        OK(MPI_T_cvar_get_index(name, &found));
        CHECK(found == index &&
              bind == (strstr(name, "peer_") ? MPI_T_BIND_MPI_GROUP : MPI_T_BIND_NO_OBJECT));
    }
    CHECK_EQUAL(MPI_T_cvar_get_info(count, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
                MPI_T_ERR_INVALID_INDEX);
    CHECK_EQUAL(MPI_T_cvar_get_index("DUNLIN_", &found), MPI_T_ERR_INVALID_NAME);
    CHECK_EQUAL(MPI_T_cvar_get_num(NULL), MPI_T_ERR_INVALID);
}

static void test_every_gauge_is_found_by_name(void)
{
    int count, found;
    OK(MPI_T_pvar_get_num(&count));
    for (int index = 0; index < count; index++) {
        char name[TEXT];
        int length = TEXT, gauge_class, is_read_only, is_continuous;
        MPI_Datatype datatype;
        OK(MPI_T_pvar_get_info(index, name, &length, NULL, &gauge_class, &datatype, NULL, NULL, NULL, NULL,
                               &is_read_only, &is_continuous, NULL));
        OK(MPI_T_pvar_get_index(name, gauge_class, &found));
        CHECK(found == index && datatype == MPI_UNSIGNED_LONG_LONG);
        CHECK(is_read_only == is_continuous && is_read_only == (gauge_class == MPI_T_PVAR_CLASS_LEVEL));
        CHECK_EQUAL(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_TIMER, &found), MPI_T_ERR_INVALID_NAME);
    }
}

static void test_categories_hold_everything(void)
{
    int count, cvars, pvars, events, update, earlier[4] = {0};
    OK(MPI_T_category_get_num(&count));
    OK(MPI_T_cvar_get_num(&cvars));
    OK(MPI_T_pvar_get_num(&pvars));
    OK(MPI_T_event_get_num(&events));
    OK(MPI_T_category_changed(&update));
    for (int index = 0; index < count; index++) {
        int held[4];
        OK(MPI_T_category_get_info(index, NULL, NULL, NULL, NULL, &held[0], &held[1], &held[2]));
        OK(MPI_T_category_get_num_events(index, &held[3]));
        int (*const list[])(int, int, int *) = {MPI_T_category_get_cvars, MPI_T_category_get_pvars,
                                                MPI_T_category_get_categories, MPI_T_category_get_events};
        for (int kind = 0; kind < LENGTH_OF(list); kind++) {
            int members[3] = {-1, -1, -1};
            OK(list[kind](index, 2, members));
            CHECK_EQUAL(members[0], held[kind] > 0 ? earlier[kind] : -1);
            CHECK_EQUAL(members[1], held[kind] > 1 ? earlier[kind] + 1 : -1);
            CHECK_EQUAL(members[2], -1);
            earlier[kind] += held[kind];
        }
        cvars -= held[0];
        pvars -= held[1];
        events -= held[3];
    }
    CHECK(cvars == 0 && pvars == 0 && events == 0);
    CHECK_EQUAL(MPI_T_category_get_cvars(-1, 0, NULL), MPI_T_ERR_INVALID_INDEX);
}

static void test_choice(void)
{
    char name[TEXT];
    int index, count, value, length = TEXT;
    MPI_Datatype datatype;
    MPI_T_enum choices;
    OK(MPI_T_cvar_get_index("DUNLIN_SINGLE_COPY", &index));
    OK(MPI_T_cvar_get_info(index, NULL, NULL, NULL, &datatype, &choices, NULL, NULL, NULL, NULL));
    OK(MPI_T_enum_get_info(choices, &count, NULL, NULL));
    OK(MPI_T_enum_get_item(choices, 1, &value, name, &length));
    CHECK(datatype == MPI_INT && count == 2 && strcmp(name, "off") == 0 && length == sizeof "off");
    CHECK_EQUAL(MPI_T_enum_get_item(choices, count, &value, NULL, NULL), MPI_T_ERR_INVALID_INDEX);
    CHECK_EQUAL(MPI_T_enum_get_item(choices, -1, &value, NULL, NULL), MPI_T_ERR_INVALID_INDEX);
    CHECK_EQUAL(MPI_T_enum_get_info(MPI_T_ENUM_NULL, &count, NULL, NULL), MPI_T_ERR_INVALID_HANDLE);

    MPI_T_cvar_handle handle = open_control("DUNLIN_SINGLE_COPY", 1);
    CHECK_EQUAL(MPI_T_cvar_write(handle, &count), MPI_T_ERR_INVALID);
    CHECK_EQUAL(MPI_T_cvar_write(handle, NULL), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_write(handle, &value));
    OK(MPI_T_cvar_read(handle, &count));
    CHECK_EQUAL(count, value);
    OK(MPI_T_cvar_handle_free(&handle));
    CHECK_EQUAL(MPI_T_cvar_handle_free(&handle), MPI_T_ERR_INVALID_HANDLE);
}

static void test_text_control(void)
{
    char before[TEXT], after[TEXT];
    MPI_T_cvar_handle handle = open_control("DUNLIN_TRANSPORTS", TEXT);
    OK(MPI_T_cvar_read(handle, before));
    OK(MPI_T_cvar_write(handle, "tcp,shm"));
    CHECK_EQUAL(MPI_T_cvar_write(handle, "pigeon"), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_read(handle, after));
    CHECK(strcmp(after, "tcp,shm") == 0);
    OK(MPI_T_cvar_write(handle, before));
}

static void replace_spin_time(MPI_Count expected, MPI_Count replacement)
{
    MPI_Count value;
    MPI_T_cvar_handle handle = open_control("DUNLIN_SPIN_TIME", 1);
    CHECK_EQUAL(MPI_T_cvar_write(handle, &(MPI_Count){-1}), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_read(handle, &value));
    CHECK_EQUAL(value, expected);
    OK(MPI_T_cvar_write(handle, &replacement));
}

static void exchange_with_self(void)
{
    char bytes[2][MESSAGE_BYTES] = {0};
    for (int message = 0; message < MESSAGES; message++)
        MPI_Sendrecv(bytes[0], MESSAGE_BYTES, MPI_CHAR, 0, 0, bytes[1], MESSAGE_BYTES, MPI_CHAR, 0, 0,
                     MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

static void test_totals(MPI_T_pvar_session session)
{
    MPI_T_pvar_session other;
    OK(MPI_T_pvar_session_create(&other));
    MPI_T_pvar_handle sent = open_gauge(session, "messages_sent", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle bytes = open_gauge(other, "bytes_received", MPI_T_PVAR_CLASS_AGGREGATE);
    OK(MPI_T_pvar_start(other, bytes));
    exchange_with_self();
    CHECK_EQUAL(read_gauge(session, sent), 0);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    exchange_with_self();
    OK(MPI_T_pvar_stop(session, sent));
    exchange_with_self();
    CHECK_EQUAL(read_gauge(session, sent), MESSAGES);
    OK(MPI_T_pvar_reset(session, MPI_T_PVAR_ALL_HANDLES));
    CHECK_EQUAL(read_gauge(session, sent), 0);

    unsigned long long value;
    OK(MPI_T_pvar_readreset(other, bytes, &value));
    CHECK_EQUAL(value, 3 * MESSAGES * MESSAGE_BYTES);
    CHECK_EQUAL(read_gauge(other, bytes), 0);
    OK(MPI_T_pvar_write(other, bytes, &(unsigned long long){7}));
    exchange_with_self();
    CHECK_EQUAL(read_gauge(other, bytes), 7 + MESSAGES * MESSAGE_BYTES);

    CHECK_EQUAL(MPI_T_pvar_read(session, bytes, &value), MPI_T_ERR_INVALID_HANDLE);
    CHECK_EQUAL(MPI_T_pvar_read(session, MPI_T_PVAR_ALL_HANDLES, &value), MPI_T_ERR_INVALID_HANDLE);
    CHECK_EQUAL(MPI_T_pvar_read(session, sent, NULL), MPI_T_ERR_INVALID);
    MPI_T_pvar_session stale = other;
    OK(MPI_T_pvar_session_free(&other));
    CHECK(other == MPI_T_PVAR_SESSION_NULL);
    CHECK_EQUAL(MPI_T_pvar_read(stale, bytes, &value), MPI_T_ERR_INVALID_SESSION);
}

static void test_levels(MPI_T_pvar_session session)
{
    MPI_T_pvar_handle posted = open_gauge(session, "posted_receives", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle unexpected = open_gauge(session, "unexpected_messages", MPI_T_PVAR_CLASS_LEVEL);
    MPI_Request requests[2];
    MPI_Irecv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF, &requests[0]);
    MPI_Isend(NULL, 0, MPI_INT, 0, 2, MPI_COMM_SELF, &requests[1]);
    MPI_Probe(0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    OK(MPI_T_pvar_stop(session, MPI_T_PVAR_ALL_HANDLES));
    CHECK(read_gauge(session, posted) == 1 && read_gauge(session, unexpected) == 1);
    MPI_Sendrecv(NULL, 0, MPI_INT, 0, 1, NULL, 0, MPI_INT, 0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(read_gauge(session, posted) == 0 && read_gauge(session, unexpected) == 0);

    CHECK_EQUAL(MPI_T_pvar_start(session, posted), MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK_EQUAL(MPI_T_pvar_reset(session, posted), MPI_T_ERR_PVAR_NO_WRITE);
    CHECK_EQUAL(MPI_T_pvar_write(session, posted, &(unsigned long long){0}), MPI_T_ERR_PVAR_NO_WRITE);
    OK(MPI_T_pvar_handle_free(session, &posted));
    CHECK(posted == MPI_T_PVAR_HANDLE_NULL);
}

int main(void)
{
    int provided;
    MPI_T_pvar_session session;
    test_not_initialized();
    OK(MPI_T_init_thread(MPI_THREAD_FUNNELED, &provided));
    CHECK_EQUAL(provided, MPI_THREAD_FUNNELED);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    OK(MPI_T_finalize());
    OK(MPI_T_pvar_session_create(&session));
    test_texts();
    test_every_control_is_found_by_name();
    test_every_gauge_is_found_by_name();
    test_categories_hold_everything();
    test_choice();
    test_text_control();
    replace_spin_time(77, 78);

    test_start();
    replace_spin_time(78, 79);
    CHECK_EQUAL(MPI_T_cvar_write(open_control("DUNLIN_TRANSPORTS", TEXT), "shm"), MPI_T_ERR_CVAR_SET_NOT_NOW);
    test_totals(session);
    test_levels(session);
    MPI_T_pvar_handle sent = open_gauge(session, "messages_sent", MPI_T_PVAR_CLASS_COUNTER);
    OK(MPI_T_pvar_start(session, sent));
    exchange_with_self();
    int status = test_end();

    CHECK(read_gauge(session, sent) >= MESSAGES);
    OK(MPI_T_finalize());
    test_not_initialized();
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    CHECK_EQUAL(MPI_T_pvar_session_free(&session), MPI_T_ERR_INVALID_SESSION);
    OK(MPI_T_finalize());
    return status;
}
