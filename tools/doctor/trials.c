/* What two ranks do together to try the link between them. */
#include <string.h>

#include "doctor/doctor.h"

enum { SHORT_TRIALS = 200, LONG_TRIALS = 4, LONG_BYTES = 4 * MIB, WINDOW_BYTES = MIB };

/* A slow link gets fewer trials. */
#define TRIAL_SECONDS 0.2

static unsigned char pattern_at(int position, int seed)
{
    return (unsigned char)(((uint32_t)position + (uint32_t)seed * 7919) * UINT32_C(2654435761) >> 24);
}

void pattern_fill(unsigned char *data, int bytes, int seed)
{
    for (int position = 0; position < bytes; position++)
        data[position] = pattern_at(position, seed);
}

bool pattern_holds(const unsigned char *data, int bytes, int seed)
{
    for (int position = 0; position < bytes; position++)
        if (data[position] != pattern_at(position, seed))
            return false;
    return true;
}

int swap_with(int partner, const void *outgoing, void *incoming, int bytes)
{
    return MPI_Sendrecv(outgoing, bytes, MPI_BYTE, partner, 0, incoming, bytes, MPI_BYTE, partner, 0,
                        MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Seconds for one way, in the best of some round trips. The lower rank leads, and only it sees whole trips.
 * The first byte says whether another follows. */
static int time_message(int partner, int bytes, int trials, double *best)
{
    static char data[LONG_BYTES];
    double began = MPI_Wtime();
    int error = MPI_SUCCESS;
    data[0] = true;
    for (int trial = 0; data[0] && !error; trial++) {
        double start = MPI_Wtime();
        data[0] = (char)(trial == 0 || (trial + 1 < trials && start - began < TRIAL_SECONDS));
        for (int leg = 0; leg < 2 && !error; leg++)
            error = leg == (own_rank > partner)
                        ? MPI_Send(data, bytes, MPI_BYTE, partner, 0, MPI_COMM_WORLD)
                        : MPI_Recv(data, bytes, MPI_BYTE, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        double time = (MPI_Wtime() - start) / 2;
        *best = trial == 0 || time < *best ? time : *best;
    }
    return error;
}

int measure_speed(int partner, struct speed *speed)
{
    double short_time, long_time;
    int error = time_message(partner, 1, SHORT_TRIALS, &short_time);
    if (error || (error = time_message(partner, LONG_BYTES, LONG_TRIALS, &long_time)))
        return error;
    struct speed own = {1e6 * short_time, LONG_BYTES / long_time / 1e9};
    error = swap_with(partner, &own, speed, sizeof own);
    if (own_rank < partner)
        *speed = own;
    return error;
}

static int make_pair(int partner, MPI_Comm *pair)
{
    MPI_Group world, group;
    const int ranks[] = {(int)minimum(own_rank, partner), (int)maximum(own_rank, partner)};
    int error = MPI_Comm_group(MPI_COMM_WORLD, &world);
    if (error)
        return error;
    if (!(error = MPI_Group_incl(world, 2, ranks, &group))) {
        error = MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, pair);
        MPI_Group_free(&group);
    }
    MPI_Group_free(&world);
    return error;
}

struct exposed {
    int64_t counter;
    unsigned char data[WINDOW_BYTES];
};

static int access_window(MPI_Win window, int target, bool *is_intact)
{
    static unsigned char data[WINDOW_BYTES];
    const int64_t addend = own_rank + 1;
    const MPI_Aint offset = offsetof(struct exposed, data);
    int64_t earlier = -1;
    int error = MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
    if (error)
        return error;
    pattern_fill(data, WINDOW_BYTES, own_rank);
    error = MPI_Put(data, WINDOW_BYTES, MPI_BYTE, target, offset, WINDOW_BYTES, MPI_BYTE, window);
    if (!error && !(error = MPI_Win_flush(target, window))) {
        memset(data, 0, WINDOW_BYTES);
        error = MPI_Get(data, WINDOW_BYTES, MPI_BYTE, target, offset, WINDOW_BYTES, MPI_BYTE, window);
    }
    if (!error)
        error = MPI_Fetch_and_op(&addend, &earlier, MPI_INT64_T, target, 0, MPI_SUM, window);
    int unlocking = MPI_Win_unlock(target, window);
    *is_intact = earlier == 0 && pattern_holds(data, WINDOW_BYTES, own_rank);
    return error ? error : unlocking;
}

int try_window(int partner, bool *is_intact)
{
    static struct exposed exposed;
    MPI_Comm pair;
    MPI_Win window;
    int error = make_pair(partner, &pair);
    if (error)
        return error;
    memset(&exposed, 0, sizeof exposed);
    if (!(error = MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, pair, &window))) {
        MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
        error = access_window(window, own_rank < partner, is_intact);
        int freeing = MPI_Win_free(&window);
        error = error ? error : freeing;
        *is_intact &= exposed.counter == partner + 1 && pattern_holds(exposed.data, WINDOW_BYTES, partner);
    }
    MPI_Comm_free(&pair);
    return error;
}
