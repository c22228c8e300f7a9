/* The library's rows of the table in docs/limits.md. Those on datatypes are in datatype/corners.c.
 *
 * run: 1
 */
#include <limits.h>

#include "check.h"

enum { SPAWN_LIMIT = 1 << 20, LONG_ARGUMENT = 128 << 10 };

static void check_refusal(int code, int error_class, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_ERROR(code, error_class);
    MPI_Error_string(code, text, &length);
    CHECK(strstr(text, words));
}

static void test_greatest_tag(void)
{
    MPI_Status status;
    int *greatest;
    int is_set;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &greatest, &is_set);
    CHECK(is_set && *greatest == INT_MAX);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, 0, INT_MAX, NULL, 0, MPI_BYTE, 0, MPI_ANY_TAG, MPI_COMM_SELF, &status);
    CHECK_EQUAL(status.MPI_TAG, INT_MAX);
}

static int spawn(int count, char *argument)
{
    MPI_Comm children;
    return MPI_Comm_spawn("true", (char *[]){argument, NULL}, count, MPI_INFO_NULL, 0, MPI_COMM_SELF,
                          &children, MPI_ERRCODES_IGNORE);
}

static void test_spawning(void)
{
    static char argument[LONG_ARGUMENT + 1];
    check_refusal(spawn(SPAWN_LIMIT + 1, NULL), MPI_ERR_SPAWN, "at most 1048576 processes");
    check_refusal(spawn(1, memset(argument, 'x', LONG_ARGUMENT)), MPI_ERR_ARG, "mpiexec accepts 131072");
}

int main(void)
{
    test_start();
    test_return_errors();
    test_greatest_tag();
    test_spawning();
    return test_end();
}
