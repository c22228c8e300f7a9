/* Leaks a datatype, so that --check names a source location. Checks that the look-up leaves no file open. */
#include <dirent.h>

#include "check.h"

static int count_descriptors_of_program(void)
{
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char target[4096] = "";
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0)
            count += strstr(target, "/located") != NULL;
    }
    closedir(folder);
    return count;
}

int main(void)
{
    test_start();
    MPI_Datatype leaked;
    CHECK_EQUAL(MPI_Type_contiguous(2, MPI_INT, &leaked), MPI_SUCCESS);
    int status = test_end();
    CHECK_EQUAL(count_descriptors_of_program(), 0);
    return status;
}
