/* Usage: spawn_with_keys COUNT [KEY VALUE]... Each child prints its rank, its host and the variables A and B.
 * If the spawn fails, the parent prints why. */
#include "check.h"

static void spawn(char **arguments, MPI_Comm *children)
{
    MPI_Info info;
    MPI_Info_create(&info);
    for (char **pair = arguments + 2; pair[0] && pair[1]; pair += 2)
        MPI_Info_set(info, pair[0], pair[1]);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int count = (int)strtol(arguments[1], NULL, 10);
    int error = MPI_Comm_spawn(arguments[0], MPI_ARGV_NULL, count, info, 0, MPI_COMM_WORLD, children,
                               MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    if (error) {
        char text[MPI_MAX_ERROR_STRING];
        MPI_Error_string(error, text, &(int){0});
        puts(text);
        *children = MPI_COMM_NULL;
    }
}

int main(int argc, char **argv)
{
    MPI_Comm others;
    test_start();
    MPI_Comm_get_parent(&others);
    if (argc > 1) {
        spawn(argv, &others);
    } else {
        char host[MPI_MAX_PROCESSOR_NAME];
        const char *first = getenv("A");
        const char *second = getenv("B");
        MPI_Get_processor_name(host, &(int){0});
        printf("%d %s %s/%s\n", world_rank, host, first ? first : "", second ? second : "");
    }
    if (others != MPI_COMM_NULL)
        MPI_Comm_disconnect(&others);
    return MPI_Finalize();
}
