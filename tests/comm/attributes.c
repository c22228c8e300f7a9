/* Attributes: the order of their callbacks, callbacks that fail or call MPI, and the predefined ones.
 * run: 2
 */
#include <limits.h>

#include "check.h"

/* Each value points to a letter. Callbacks write it down, in capitals when it is copied. */
static char letters[] = "abc";
static char history[32];
static int callback_result = MPI_SUCCESS;

static int record(int letter)
{
    history[strlen(history)] = (char)letter;
    return callback_result;
}

static bool history_was(const char *expected)
{
    bool matches = strcmp(history, expected) == 0;
    memset(history, 0, sizeof history);
    return matches;
}

static int copy_comm(MPI_Comm comm, int keyval, void *state, void *value, void *copy, int *flag)
{
    CHECK_EQUAL(MPI_Comm_get_attr(comm, keyval, copy, flag), MPI_SUCCESS);
    CHECK(state == letters && *flag && *(void **)copy == value);
    return record(*(char *)value - 'a' + 'A');
}

static int delete_comm(MPI_Comm comm, int keyval, void *value, void *state)
{
    CHECK(state == letters);
    CHECK_EQUAL(MPI_Comm_delete_attr(comm, keyval), MPI_SUCCESS);
    return record(*(char *)value);
}

static int delete_other(MPI_Comm comm, int keyval, void *value, void *state)
{
    (void)state;
    MPI_Comm_free_keyval(&keyval);
    return MPI_Comm_delete_attr(comm, *(int *)value);
}

static int delete_type(MPI_Datatype datatype, int keyval, void *value, void *state)
{
    int size;
    MPI_Type_size(datatype, &size);
    CHECK(size == sizeof(int) && keyval == *(int *)state);
    return record(*(char *)value);
}

static void *value_of(MPI_Comm comm, int keyval)
{
    void *value;
    int flag;
    CHECK_EQUAL(MPI_Comm_get_attr(comm, keyval, &value, &flag), MPI_SUCCESS);
    return flag ? value : NULL;
}

static MPI_Comm comm_with_letters(const int keyvals[3])
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int position = 0; position < 3; position++)
        MPI_Comm_set_attr(comm, keyvals[position], &letters[position]);
    return comm;
}

static void test_order(const int keyvals[3])
{
    MPI_Comm comm = comm_with_letters(keyvals), copy;
    MPI_Request request;
    MPI_Comm_idup(comm, &copy, &request);
    CHECK(history_was("ABC"));
    MPI_Comm_set_attr(comm, keyvals[0], &letters[1]);
    CHECK(history_was("a"));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(value_of(copy, keyvals[0]) == letters);
    MPI_Comm_free(&copy);
    CHECK(history_was("cba"));

    MPI_Comm_split(comm, 0, 0, &copy);
    CHECK(!value_of(copy, keyvals[0]));
    MPI_Comm_free(&copy);
    int keyval;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_other, &keyval, NULL);
    MPI_Comm_set_attr(comm, keyval, (void *)&keyvals[2]);
    MPI_Comm_free(&comm);
    CHECK(history_was("cbb"));
    CHECK_ERROR(MPI_Comm_free_keyval(&keyval), MPI_ERR_KEYVAL);
}

static void test_failing_callbacks(const int keyvals[3])
{
    MPI_Comm comm = comm_with_letters(keyvals), copy;
    MPI_Request request;
    callback_result = MPI_ERR_QUOTA;
    CHECK_ERROR(MPI_Comm_dup(comm, &copy), MPI_ERR_QUOTA);
    CHECK(copy == MPI_COMM_NULL);
    CHECK_ERROR(MPI_Comm_idup(comm, &copy, &request), MPI_ERR_QUOTA);
    CHECK(copy == MPI_COMM_NULL && request == MPI_REQUEST_NULL);
    CHECK_ERROR(MPI_Comm_set_attr(comm, keyvals[1], letters), MPI_ERR_QUOTA);
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_QUOTA);
    CHECK(history_was("AAbc"));
    callback_result = MPI_SUCCESS;
    MPI_Barrier(comm);
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_SUCCESS);
    CHECK(history_was("cba"));
}

static void test_deprecated_forms(void)
{
    int copied, dropped, flag;
    MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, &copied, NULL);
    MPI_Keyval_create(MPI_NULL_COPY_FN, MPI_NULL_DELETE_FN, &dropped, NULL);
    MPI_Attr_put(MPI_COMM_WORLD, copied, letters);
    MPI_Attr_put(MPI_COMM_WORLD, dropped, letters);
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    void *value;
    MPI_Attr_get(comm, copied, &value, &flag);
    CHECK(flag && value == letters && !value_of(comm, dropped));
    MPI_Attr_delete(comm, copied);
    CHECK(!value_of(comm, copied));
    MPI_Comm_free(&comm);
    MPI_Keyval_free(&copied);
    MPI_Keyval_free(&dropped);
    CHECK_EQUAL(copied, MPI_KEYVAL_INVALID);
}

static void test_datatypes(void)
{
    int keyval, flag;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, delete_type, &keyval, &keyval);
    MPI_Type_set_attr(MPI_INT, keyval, letters);
    MPI_Datatype copy;
    MPI_Type_dup(MPI_INT, &copy);
    void *value;
    MPI_Type_get_attr(copy, keyval, &value, &flag);
    CHECK(flag && value == letters);
    MPI_Type_free(&copy);
    MPI_Type_delete_attr(MPI_INT, keyval);
    CHECK(history_was("aa"));
    CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, NULL), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Win_free_keyval(&keyval), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Type_free_keyval(&keyval), MPI_SUCCESS);
}

static void test_predefined(void)
{
    CHECK_EQUAL(*(int *)value_of(MPI_COMM_WORLD, MPI_TAG_UB), INT_MAX);
    CHECK_EQUAL(*(int *)value_of(MPI_COMM_WORLD, MPI_IO), MPI_ANY_SOURCE);
    CHECK_EQUAL(*(int *)value_of(MPI_COMM_WORLD, MPI_HOST), MPI_PROC_NULL);
    CHECK_EQUAL(*(int *)value_of(MPI_COMM_WORLD, MPI_APPNUM), 0);
    CHECK_EQUAL(*(int *)value_of(MPI_COMM_WORLD, MPI_LASTUSEDCODE), MPI_ERR_LASTCODE);
    CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Comm_delete_attr(MPI_COMM_WORLD, MPI_TAG_UB), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Comm_delete_attr(MPI_COMM_WORLD, MPI_KEYVAL_INVALID), MPI_ERR_KEYVAL);
    CHECK_ERROR(MPI_Comm_free_keyval(&(int){INT_MIN}), MPI_ERR_KEYVAL);
}

int main(void)
{
    test_start();
    test_return_errors();
    int keyvals[3];
    for (int position = 0; position < 3; position++)
        MPI_Comm_create_keyval(copy_comm, delete_comm, &keyvals[position], letters);
    test_order(keyvals);
    test_failing_callbacks(keyvals);
    test_deprecated_forms();
    test_datatypes();
    test_predefined();

    MPI_Comm_set_attr(MPI_COMM_SELF, keyvals[1], &letters[0]);
    MPI_Comm_set_attr(MPI_COMM_SELF, keyvals[0], &letters[1]);
    MPI_Comm_set_attr(MPI_COMM_WORLD, keyvals[2], &letters[2]);
    for (int position = 0; position < 3; position++)
        MPI_Comm_free_keyval(&keyvals[position]);
    int status = test_end();
    CHECK(history_was("bac"));
    return status;
}
