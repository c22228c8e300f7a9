/* A datatype that spans gigabytes may hide device memory between host memory. Dunlin finds it, and asks the
 * driver only about the places that the constructors name.
 *
 * run: 1
 */
#include <sys/mman.h>

#include "device.h"

enum { ROWS = 4096, ROW_BYTES = 1 << 20, FEW_QUERIES = 100 };

static int in_data = 1;

static void test_face_of_a_large_host_array(void)
{
    static char face[ROWS];
    const size_t bytes = (size_t)ROWS * ROW_BYTES;
    MPI_Datatype column;
    char *array = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(array != MAP_FAILED);
    MPI_Type_vector(ROWS, 1, ROW_BYTES, MPI_BYTE, &column);
    MPI_Type_commit(&column);
    face[ROWS - 1] = 1;
    int64_t before = has_stand_in() ? stand_in_calls("cuPointerGetAttributes") : 0;
    MPI_Sendrecv(array, 1, column, 0, 0, face, ROWS, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK_EQUAL(face[ROWS - 1], 0);
    CHECK(!has_stand_in() || stand_in_calls("cuPointerGetAttributes") - before < FEW_QUERIES);
    MPI_Type_free(&column);
    munmap(array, bytes);
}

/* The program's data lies below the device's addresses, and its stack above. The middle block's length
 * decides between a table and a list, and `depth` nests that among other blocks. */
static void test_device_between_host_blocks(int length, int depth)
{
    int on_stack = 4;
    int *on_device = device_duplicate(FROM_DEVICE, (int[]){2, 3}, 2 * sizeof(int));
    const int *blocks[] = {&in_data, on_device, &on_stack};
    MPI_Aint addresses[3];
    MPI_Datatype type;
    for (int i = 0; i < 3; i++)
        MPI_Get_address(blocks[i], &addresses[i]);
    MPI_Type_create_hindexed(3, (int[]){1, length, 1}, addresses, MPI_INT, &type);
    for (int level = 0; level < depth; level++) {
        MPI_Datatype inner = type;
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){addresses[0], 0},
                               (MPI_Datatype[]){MPI_INT, inner}, &type);
        MPI_Type_free(&inner);
    }
    MPI_Type_commit(&type);
    for (int round = 0; round < 2; round++) {
        int seen[64] = {0};
        MPI_Sendrecv(MPI_BOTTOM, 1, type, 0, 0, seen, LENGTH_OF(seen), MPI_INT, 0, 0, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
        CHECK(seen[depth] == 1 && seen[depth + 1] == 2 && seen[depth + length + 1] == 4);
    }
    MPI_Type_free(&type);
    device_free(FROM_DEVICE, on_device);
}

int main(void)
{
    test_start();
    device_start(0);
    test_face_of_a_large_host_array();
    for (int length = 1; length <= 2; length++)
        for (int depth = 0; depth <= 40; depth += 20)
            test_device_between_host_blocks(length, depth);
    return test_end();
}
