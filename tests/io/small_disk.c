/* Run by test_small_disk.py, in a folder that has the mounts "small" and "fixed". */
#include "scratch.h"

enum { BYTES = 200000 };

int main(void)
{
    static char data[BYTES];
    static char back[BYTES];
    test_start();
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR;
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, "fixed/data", mode, MPI_INFO_NULL, &file), MPI_ERR_READ_ONLY);

    file = open_file("small/data", mode);
    CHECK_ERROR(MPI_File_preallocate(file, BYTES), MPI_ERR_NO_SPACE);
    view_round_robin(file, 100, world_size);
    set_hint(file, "cb_buffer_size", 16384);
    memset(data, 1 + world_rank, BYTES);
    MPI_Status status;
    CHECK_ERROR(MPI_File_write_at_all(file, 0, data, BYTES, MPI_BYTE, &status), MPI_ERR_NO_SPACE);
    int count = count_of(&status, MPI_BYTE);
    CHECK(count < BYTES);
    OK(MPI_File_read_at_all(file, 0, back, count, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_EQUAL(memcmp(data, back, count), 0);
    CHECK_ERROR(MPI_File_write_at(file, 0, data, BYTES, MPI_BYTE, &status), MPI_ERR_NO_SPACE);
    count = count_of(&status, MPI_BYTE);
    CHECK(count < BYTES);
    OK(MPI_File_read_at(file, 0, back, count, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK_EQUAL(memcmp(data, back, count), 0);
    OK(MPI_File_close(&file));
    return test_end();
}
