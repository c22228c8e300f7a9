/* A dynamic window whose memory comes and goes during one long epoch. Rank 0 owns it, and the others access
 * it.
 *
 * run: 3
 */
#include <sys/mman.h>

#include "check.h"

enum { BYTES = 1 << 17, ROUNDS = 4, CELLS = 200 };

static MPI_Win win;

static MPI_Aint share_address(const void *memory)
{
    MPI_Aint address = 0;
    if (world_rank == 0)
        MPI_Get_address(memory, &address);
    MPI_Win_sync(win);
    MPI_Bcast(&address, 1, MPI_AINT, 0, MPI_COMM_WORLD);
    return address;
}

static int get(void *to, MPI_Aint address, int bytes)
{
    CHECK_ERROR(MPI_Get(to, bytes, MPI_BYTE, 0, address, bytes, MPI_BYTE, win), MPI_SUCCESS);
    return MPI_Win_flush(0, win);
}

static char *map_filled(char *place, int value)
{
    char *memory = mmap(place, BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (place ? MAP_FIXED : 0), -1, 0);
    CHECK(memory != MAP_FAILED);
    return memset(memory, value, BYTES);
}

/* A card would go on using the old pages, if an origin kept their key. */
static void test_new_pages_at_the_same_address(void)
{
    static char fetched[BYTES];
    char *memory = NULL;
    for (int round = 1; round <= ROUNDS; round++) {
        memory = map_filled(memory, round);
        MPI_Win_attach(win, memory, BYTES);
        MPI_Aint address = share_address(memory);
        if (world_rank > 0) {
            CHECK_ERROR(get(fetched, address + world_size, BYTES - world_size), MPI_SUCCESS);
            CHECK(fetched[0] == round && fetched[BYTES - world_size - 1] == round);
            MPI_Put(&(char){(char)-round}, 1, MPI_CHAR, 0, address + world_rank, 1, MPI_CHAR, win);
            MPI_Win_flush(0, win);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_sync(win);
        for (int rank = 1; rank < world_size && world_rank == 0; rank++)
            CHECK_EQUAL(memory[rank], (char)-round);
        MPI_Win_detach(win, memory);
    }
    MPI_Aint address = share_address(memory);
    if (world_rank > 0)
        CHECK_ERROR(get(fetched, address, 1), MPI_ERR_RMA_RANGE);
    MPI_Barrier(MPI_COMM_WORLD);
    munmap(memory, BYTES);
}

/* The owner goes on attaching and detaching while the others read the cells that stay. */
static void test_many_regions(void)
{
    static int64_t cells[CELLS];
    static int64_t passing[CELLS];
    int64_t fetched[2];
    for (int first = 0; first < CELLS; first += CELLS / ROUNDS) {
        for (int index = first; index < first + CELLS / ROUNDS; index++) {
            cells[index] = index + 1;
            MPI_Win_attach(win, &cells[index], sizeof *cells);
        }
        MPI_Aint address = share_address(cells);
        for (int index = 0; index < first + CELLS / ROUNDS; index++) {
            if (world_rank == 0) {
                MPI_Win_attach(win, &passing[index], sizeof *passing);
                MPI_Win_detach(win, &passing[index]);
            } else if (index % 7 == world_rank % 7) {
                CHECK_ERROR(get(fetched, address + index * (MPI_Aint)sizeof *cells, sizeof *cells),
                            MPI_SUCCESS);
                CHECK_EQUAL(fetched[0], index + 1);
            }
        }
        CHECK_ERROR(get(fetched, address, sizeof fetched), MPI_SUCCESS);
        CHECK(fetched[0] == 1 && fetched[1] == 2);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int index = 0; index < CELLS / 2; index++)
        MPI_Win_detach(win, &cells[index]);
}

/* No card registers it for writing. */
static void test_read_only_memory(void)
{
    char *memory = map_filled(NULL, 'r');
    char fetched = 0;
    CHECK(mprotect(memory, BYTES, PROT_READ) == 0);
    CHECK_ERROR(MPI_Win_attach(win, memory, BYTES), MPI_SUCCESS);
    CHECK_ERROR(get(&fetched, share_address(memory) + BYTES - 1, 1), MPI_SUCCESS);
    CHECK_EQUAL(fetched, 'r');
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_detach(win, memory);
    munmap(memory, BYTES);
}

int main(void)
{
    test_start();
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    test_new_pages_at_the_same_address();
    test_many_regions();
    test_read_only_memory();
    MPI_Win_unlock_all(win);
    CHECK_ERROR(MPI_Win_free(&win), MPI_SUCCESS);
    return test_end();
}
