/* Info objects before, during and after MPI, and the queries that answer with one.
 * run: 2
 */
#include "verify.h"

static void test_entries(void)
{
    MPI_Info info = info_with("first", "1"), copy;
    MPI_Info_set(info, "second", "two words");
    MPI_Info_set(info, "third", "");
    MPI_Info_set(info, "first", "one");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "first");
    CHECK(has_value(copy, "first", "one") && has_value(info, "first", NULL) && has_value(info, "third", ""));

    char text[MPI_MAX_INFO_KEY];
    int count, flag, length = 0;
    MPI_Info_get_nkeys(info, &count);
    MPI_Info_get_nthkey(info, 1, text);
    CHECK(count == 2 && strcmp(text, "third") == 0);
    MPI_Info_get_string(info, "second", &length, NULL, &flag);
    CHECK(flag && length == 10);
    length = 3;
    MPI_Info_get_string(info, "second", &length, text, &flag);
    CHECK(length == 10 && strcmp(text, "tw") == 0);
    MPI_Info_get(info, "second", 3, text, &flag);
    MPI_Info_get_valuelen(info, "second", &length, &flag);
    CHECK(length == 9 && strcmp(text, "two") == 0);
    MPI_Info_get_string(info, "absent", &length, text, &flag);
    CHECK(!flag && length == 9);
    MPI_Info_free(&copy);
    MPI_Info_free(&info);
    CHECK(info == MPI_INFO_NULL);
}

static void test_environment(const char *command)
{
    char folder[MPI_MAX_INFO_VAL];
    CHECK(getcwd(folder, sizeof folder));
    CHECK(has_value(MPI_INFO_ENV, "command", command) && has_value(MPI_INFO_ENV, "wdir", folder));
    MPI_Info info;
    MPI_Info_create_env(3, (char *[]){"solver", "-n", "5"}, &info);
    CHECK(has_value(info, "command", "solver") && has_value(info, "argv", "-n 5"));
    MPI_Info_free(&info);
    MPI_Info_create_env(0, NULL, &info);
    CHECK(has_value(info, "command", command) && has_value(info, "argv", NULL));
    MPI_Info_free(&info);
}

static void test_bad_arguments(void)
{
    char long_text[MPI_MAX_INFO_VAL + 2] = "", key[MPI_MAX_INFO_KEY];
    memset(long_text, 'x', MPI_MAX_INFO_VAL + 1);
    MPI_Info info = info_with("key", long_text + 1);
    CHECK(has_value(info, "key", long_text + 1));
    CHECK_ERROR(MPI_Info_set(info, "key", long_text), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPI_Info_set(info, "key", NULL), MPI_ERR_INFO_VALUE);
    CHECK_ERROR(MPI_Info_set(info, long_text, "value"), MPI_ERR_INFO_KEY);
    CHECK_ERROR(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
    CHECK_ERROR(MPI_Info_set(MPI_INFO_NULL, "key", "value"), MPI_ERR_INFO);
    CHECK_ERROR(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY);
    CHECK_ERROR(MPI_Info_get_nthkey(info, 1, key), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Info_free(&(MPI_Info){MPI_INFO_ENV}), MPI_ERR_INFO);
    MPI_Info_free(&info);
}

static void test_abi(void)
{
    int major, minor;
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);
    MPI_Info info;
    MPI_Abi_get_info(&info);
    CHECK(has_value(info, "mpi_count_size", "8"));
    MPI_Info_free(&info);

    MPI_Abi_get_fortran_info(&info);
    CHECK(info == MPI_INFO_NULL);
    info = info_with("mpi_integer_size", "8");
    CHECK_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    MPI_Info_set(info, "mpi_integer_size", " 4 ");
    CHECK_ERROR(MPI_Abi_set_fortran_info(info), MPI_SUCCESS);
    CHECK_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    MPI_Info_free(&info);
    MPI_Abi_get_fortran_info(&info);
    CHECK(has_value(info, "mpi_integer_size", " 4 "));
    MPI_Info_free(&info);

    int yes = -1, no = 0, is_set;
    MPI_Abi_get_fortran_booleans(sizeof yes, &yes, &no, &is_set);
    CHECK(!is_set);
    CHECK_ERROR(MPI_Abi_set_fortran_booleans(sizeof yes, &yes, &no), MPI_SUCCESS);
    CHECK_ERROR(MPI_Abi_set_fortran_booleans(sizeof yes, &no, &yes), MPI_ERR_ABI);
    CHECK_ERROR(MPI_Abi_set_fortran_booleans(3, &yes, &no), MPI_ERR_ARG);
    MPI_Abi_get_fortran_booleans(sizeof yes, &no, &yes, &is_set);
    CHECK(is_set && no == -1 && yes == 0);
}

int main(int count, char **arguments)
{
    CHECK_EQUAL(count, 1);
    test_entries();
    test_environment(arguments[0]);
    test_start();
    CHECK(has_value(MPI_INFO_ENV, "maxprocs", "2"));
    test_return_errors();
    test_bad_arguments();
    test_abi();
    int status = test_end();
    test_entries();
    test_environment(arguments[0]);
    return status;
}
