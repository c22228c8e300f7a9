/* repeated COUNT: two ranks exchange the same buffers of 1 MiB so often, and shorter messages from other
 * places. Each then says how many registrations UCX has made meanwhile, as count_registrations.so has seen.
 */
#include "../p2p/pattern.h"

/* Without the preload, the program fails at the first call. */
int registration_count(void) __attribute__((weak));

static unsigned char outgoing[MIB];
static unsigned char incoming[MIB];

static void exchange(unsigned char *from, unsigned char *to, int bytes, int round)
{
    pattern_fill(from, bytes, 1, round + world_rank);
    MPI_Sendrecv(from, bytes, MPI_BYTE, !world_rank, 0, to, bytes, MPI_BYTE, !world_rank, 0, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK(pattern_holds(to, bytes, 1, round + !world_rank));
}

int main(int count, char **arguments)
{
    static unsigned char short_buffers[2][32 * KIB];
    test_start();
    CHECK_EQUAL(count, 2);
    exchange(short_buffers[0], short_buffers[1], sizeof *short_buffers, 0);
    int before = registration_count();
    for (int round = 0; round < atoi(arguments[1]); round++) {
        exchange(outgoing, incoming, MIB, round);
        exchange(short_buffers[0], short_buffers[1], (int)sizeof *short_buffers >> round % 4, round);
    }
    printf("%d registrations\n", registration_count() - before);
    return test_end();
}
