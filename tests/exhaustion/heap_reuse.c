/* Under `ulimit -f`, windows come and go for many times the limit. Each rank allocates for windows of
 * its own and for the world's, whose memory must be new and apart.
 *
 * run: 1 3
 */
#include <sys/resource.h>

#include "check.h"

enum { MEBIBYTE = 1 << 20, FILE_SIZE_LIMIT = 32 * MEBIBYTE, LONGEST_PART = MEBIBYTE / 2 };
enum { SLOTS = 6, ROUNDS = 300, STRIDE = 1024 };

struct slot {
    MPI_Win window;
    unsigned char *memory;
    int bytes;
};

static struct slot slots[SLOTS];

static unsigned char mark_of(int index)
{
    return (unsigned char)(1 + index + world_rank * SLOTS);
}

static void open_slot(int index, int bytes)
{
    struct slot *slot = &slots[index];
    MPI_Comm comm = index % 2 ? MPI_COMM_SELF : MPI_COMM_WORLD;
    CHECK_EQUAL(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, comm, &slot->memory, &slot->window), MPI_SUCCESS);
    slot->bytes = bytes;
    for (int offset = 0; offset < bytes; offset += STRIDE) {
        CHECK_EQUAL(slot->memory[offset], 0);
        slot->memory[offset] = mark_of(index);
    }
}

static void close_slot(int index)
{
    struct slot *slot = &slots[index];
    for (int offset = 0; offset < slot->bytes; offset += STRIDE)
        CHECK_EQUAL(slot->memory[offset], mark_of(index));
    MPI_Win_free(&slot->window);
}

static void test_refusal(void)
{
    void *memory;
    MPI_Win window;
    CHECK_ERROR(MPI_Win_allocate(FILE_SIZE_LIMIT, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window),
                MPI_ERR_NO_MEM);
}

static void test_turnover(void)
{
    uint64_t random = test_seed();
    for (int index = 0; index < SLOTS; index++)
        open_slot(index, 1);
    for (int round = 0; round < ROUNDS; round++) {
        int index = random_below(&random, SLOTS);
        close_slot(index);
        open_slot(index, random_below(&random, LONGEST_PART));
    }
    for (int index = 0; index < SLOTS; index++)
        close_slot(index);
}

/* The freed pieces have been joined again. */
static void test_whole(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    open_slot(0, FILE_SIZE_LIMIT / 2 / world_size);
    close_slot(0);
}

int main(void)
{
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_SIZE_LIMIT, FILE_SIZE_LIMIT}) == 0);
    test_start();
    test_return_errors();
    test_turnover();
    test_refusal();
    test_whole();
    return test_end();
}
