/* Makes the mistake that the argument names. By default rank 1 passes a bad color while rank 0 waits for it.
 */
#include "check.h"

int main(int count, char **arguments)
{
    CHECK_EQUAL(count, 2);
    const char *mistake = arguments[1];
    if (strcmp(mistake, "early") == 0)
        MPI_Info_set(MPI_INFO_NULL, "key", "value");
    test_start();
    if (strcmp(mistake, "loose") == 0) {
        CHECK_ERROR(MPI_Comm_size(MPI_COMM_WORLD, NULL), MPI_ERR_ARG);
        int status = test_end();
        CHECK_ERROR(MPI_Info_set(MPI_INFO_NULL, "key", "value"), MPI_ERR_INFO);
        return status;
    }
    if (strcmp(mistake, "abort") == 0)
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ABORT);
    if (world_rank == 1 && strcmp(mistake, "added") == 0) {
        int error_class;
        MPI_Add_error_class(&error_class);
        MPI_Add_error_string(error_class, "the mesh is %s torn");
        MPI_Comm_call_errhandler(MPI_COMM_WORLD, error_class);
    }
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, -7 * world_rank, 0, &comm);
    return test_end();
}
