/* spawner HOST COUNT: starts children there, one after another, and says after each what it still holds. */
#include "../dynamic/family.h"
#include "../stress/usage.h"

int main(int count, char **arguments)
{
    test_start();
    if (parent_of_job() != MPI_COMM_NULL) {
        exchange_and_disconnect(parent_of_job());
        return child_end();
    }
    CHECK_EQUAL(count, 3);
    MPI_Info place = info_of("host", arguments[1]);
    for (int round = 1; round <= atoi(arguments[2]); round++) {
        MPI_Comm child;
        MPI_Comm_spawn(arguments[0], MPI_ARGV_NULL, 1, place, 0, MPI_COMM_SELF, &child, MPI_ERRCODES_IGNORE);
        exchange_and_disconnect(child);
        report_usage(round, round);
    }
    MPI_Info_free(&place);
    return test_end();
}
