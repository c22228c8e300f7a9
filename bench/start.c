/* A job that only starts, reduces one number and ends. Given any argument, it also prints the mean
 * proportional set size of its ranks in KiB, taken while all of them are alive. */
#include <mpi.h>
#include <stdio.h>

static long proportional_set_size(void)
{
    static const char path[] = "/proc/self/smaps_rollup";
    long kib = -1;
    char line[256];
    FILE *file = fopen(path, "r");
    while (file && kib < 0 && fgets(line, sizeof line, file))
        sscanf(line, "Pss: %ld", &kib);
    if (kib < 0) {
        fprintf(stderr, "start: cannot read Pss from %s\n", path);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    fclose(file);
    return kib;
}

static long sum_over_ranks(long number)
{
    MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    return number;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long ranks = sum_over_ranks(1);
    if (argc > 1) {
        long kib = sum_over_ranks(proportional_set_size());
        if (rank == 0)
            printf("%ld\n", kib / ranks);
    }
    MPI_Finalize();
    return 0;
}
