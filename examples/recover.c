/* A computation that outlives its ranks.
 *
 *     mpicc recover.c -o recover && mpiexec --with-ft ulfm -n 4 ./recover
 *
 * It adds up slices of the integral that gives pi. In every third slice one rank kills itself. The others
 * notice, spawn a replacement, tell it how far they have got, and do that slice again.
 */
#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>

enum { SLICES = 10, POINTS = 100000 };

struct progress {
    int slice;
    int repairs;
    double sum;
};

static int rank_in(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static int size_of(MPI_Comm comm)
{
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

/* An error may show at some ranks only. Revoking frees those that wait, and the agreement tells all alike. */
static bool went_well(MPI_Comm comm, int error)
{
    int is_well = error == MPI_SUCCESS;
    if (!is_well)
        MPIX_Comm_revoke(comm);
    return MPIX_Comm_agree(comm, &is_well) == MPI_SUCCESS && is_well;
}

static int integrate(MPI_Comm comm, int slice, double *area)
{
    double width = 1.0 / (SLICES * POINTS);
    int size = size_of(comm);
    *area = 0;
    for (int point = rank_in(comm); point < POINTS; point += size) {
        double x = (slice * POINTS + point + 0.5) * width;
        *area += 4 / (1 + x * x) * width;
    }
    return MPI_Allreduce(MPI_IN_PLACE, area, 1, MPI_DOUBLE, MPI_SUM, comm);
}

/* Both the survivors and their replacements call this. */
static MPI_Comm unite(MPI_Comm family, bool is_new, struct progress *progress)
{
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_set_errhandler(family, MPI_ERRORS_RETURN);
    int error = MPI_Intercomm_merge(family, is_new, &comm);
    if (!error)
        error = MPI_Bcast(progress, sizeof *progress, MPI_BYTE, 0, comm);
    if (!went_well(family, error))
        MPI_Abort(family, 1);
    MPI_Comm_free(&family);
    return comm;
}

/* To stay short, this gives up if a rank dies during the repair itself. */
static MPI_Comm repair(MPI_Comm broken, const char *program, struct progress *progress)
{
    MPI_Comm survivors;
    MPI_Comm family = MPI_COMM_NULL;
    MPIX_Comm_shrink(broken, &survivors);
    int missing = size_of(broken) - size_of(survivors);
    MPI_Comm_free(&broken);
    progress->repairs++;
    if (rank_in(survivors) == 0)
        printf("slice %d: replacing %d dead\n", progress->slice, missing);
    int error = MPI_Comm_spawn(program, MPI_ARGV_NULL, missing, MPI_INFO_NULL, 0, survivors, &family,
                               MPI_ERRCODES_IGNORE);
    if (!went_well(survivors, error))
        MPI_Abort(survivors, 1);
    MPI_Comm_free(&survivors);
    return unite(family, false, progress);
}

int main(int argc, char **argv)
{
    struct progress progress = {0};
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_get_parent(&comm);
    if (comm == MPI_COMM_NULL)
        MPIX_Comm_shrink(MPI_COMM_WORLD, &comm);
    else
        comm = unite(comm, true, &progress);

    while (progress.slice < SLICES) {
        int size = size_of(comm);
        if (size > 1 && progress.slice == 3 * progress.repairs + 2 && rank_in(comm) == size - 1)
            raise(SIGKILL);
        double area;
        if (went_well(comm, integrate(comm, progress.slice, &area))) {
            progress.sum += area;
            progress.slice++;
        } else {
            comm = repair(comm, argv[0], &progress);
        }
    }

    if (rank_in(comm) == 0)
        printf("pi is %.9f, by %d ranks after %d repairs\n", progress.sum, size_of(comm), progress.repairs);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return 0;
}
