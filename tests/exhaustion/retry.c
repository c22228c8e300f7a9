/* Opens a session a second time if the first attempt fails, and closes it. If both fail, it says why. */
#include "check.h"

int main(void)
{
    MPI_Session session;
    int first_error = MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    if (first_error && MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session) != MPI_SUCCESS) {
        char text[MPI_MAX_ERROR_STRING];
        MPI_Error_string(first_error, text, &(int){0});
        fprintf(stderr, "%s\n", text);
        return 1;
    }
    MPI_Session_set_errhandler(session, MPI_ERRORS_ARE_FATAL);
    MPI_Session_finalize(&session);
    printf("passed on rank 0 %s\n", first_error ? "after a failure" : "at once");
    return 0;
}
