/* Error handlers, and the codes that a program adds.
 * run: 2
 */
#include "check.h"

static struct {
    MPI_Comm comm;
    int code;
} latest;

/* It calls MPI, which it could not if the library's lock were held. */
static void remember(MPI_Comm *comm, int *code, ...)
{
    latest.comm = *comm;
    latest.code = class_of(*code);
}

static void remember_file(MPI_File *file, int *code, ...)
{
    CHECK(*file == MPI_FILE_NULL);
    latest.comm = MPI_COMM_NULL;
    latest.code = *code;
}

static bool was_raised(MPI_Comm comm, int code)
{
    bool matches = latest.comm == comm && latest.code == code;
    latest.code = MPI_SUCCESS;
    return matches;
}

static bool string_is(int code, const char *expected)
{
    char string[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, string, &length);
    return strcmp(string, expected) == 0 && length == (int)strlen(expected);
}

static void test_handlers(void)
{
    MPI_Errhandler handler, again;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
    MPI_Comm_create_errhandler(remember, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler original = handler;
    MPI_Errhandler_free(&handler);
    CHECK(handler == MPI_ERRHANDLER_NULL);

    int size;
    CHECK_ERROR(MPI_Group_size(MPI_GROUP_NULL, &size), MPI_ERR_GROUP);
    CHECK(was_raised(MPI_COMM_WORLD, MPI_ERR_GROUP));
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &again);
    CHECK(again == original);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, again);
    MPI_Group_size(MPI_GROUP_NULL, &size);
    CHECK(was_raised(MPI_COMM_SELF, MPI_ERR_GROUP));

    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    MPI_Comm_size(comm, NULL);
    CHECK(was_raised(comm, MPI_ERR_ARG));
    CHECK(string_is(MPI_ERR_ARG, "invalid argument: MPI_Comm_size: size is a null pointer"));
    CHECK_EQUAL(MPI_Comm_call_errhandler(comm, MPI_ERR_IO), MPI_SUCCESS);
    CHECK(was_raised(comm, MPI_ERR_IO));
    MPI_Comm_free(&comm);
    MPI_Comm_create_from_group(MPI_GROUP_NULL, "tag", MPI_INFO_NULL, again, &comm);
    CHECK(was_raised(MPI_COMM_NULL, MPI_ERR_GROUP));
    MPI_Errhandler_free(&again);
    CHECK_ERROR(MPI_Errhandler_free(&original), MPI_ERR_ERRHANDLER);
    CHECK_ERROR(MPI_Comm_create_errhandler(NULL, &handler), MPI_ERR_ARG);
}

static void test_file_default(void)
{
    MPI_Errhandler handler;
    MPI_File_get_errhandler(MPI_FILE_NULL, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
    MPI_File_create_errhandler(remember_file, &handler);
    CHECK_ERROR(MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler), MPI_ERR_ERRHANDLER);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);
    MPI_File_call_errhandler(MPI_FILE_NULL, MPI_ERR_AMODE);
    CHECK(was_raised(MPI_COMM_NULL, MPI_ERR_AMODE));
}

static int last_used_code(void)
{
    int *value, flag;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &value, &flag);
    return *value;
}

static void test_codes(void)
{
    int last_in_row = MPI_ABI_VERSION > 0 ? MPI_ERR_ABI : MPI_ERR_INTERN; /* other ABIs leave gaps */
    for (int code = MPI_SUCCESS; code <= last_in_row; code++)
        CHECK(class_of(code) == code && !string_is(code, ""));
    int error_class, code, standard_code, unused;
    MPI_Add_error_class(&error_class);
    MPI_Add_error_code(error_class, &code);
    MPI_Add_error_code(MPI_ERR_IO, &standard_code);
    CHECK(error_class > MPI_ERR_LASTCODE && last_used_code() == error_class);
    CHECK(class_of(error_class) == error_class && class_of(code) == error_class);
    CHECK(class_of(standard_code) == MPI_ERR_IO && string_is(code, ""));
    MPI_Add_error_string(code, "first");
    MPI_Add_error_string(code, "100%s second");
    CHECK(string_is(code, "100%s second"));

    CHECK_ERROR(MPI_Add_error_code(code, &unused), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Add_error_string(MPI_ERR_IO, "text"), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Remove_error_class(error_class), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Remove_error_code(code), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Remove_error_string(code), MPI_SUCCESS);
    CHECK_ERROR(MPI_Remove_error_string(code), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Remove_error_code(code), MPI_SUCCESS);
    CHECK_ERROR(MPI_Remove_error_code(error_class), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Remove_error_class(error_class), MPI_SUCCESS);
    CHECK_ERROR(MPI_Error_class(code, &unused), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Error_class(-1, &unused), MPI_ERR_ARG);
    CHECK_EQUAL(last_used_code(), MPI_ERR_LASTCODE);
}

int main(void)
{
    test_start_threads(MPI_THREAD_MULTIPLE);
    test_handlers();
    test_file_default();
    test_codes();
    return test_end();
}
