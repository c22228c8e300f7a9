/* The program uses OpenSSL too. It leaves errors in OpenSSL's queue, and finalizes MPI from an exit handler
 * that runs after OpenSSL's own.
 *
 * run: 3 DUNLIN_TRANSPORTS=tcp DUNLIN_ENCRYPT=on
 * not under qemu: it has no OpenSSL
 */
#include <dlfcn.h>

#include "check.h"

enum { COUNT = 100000 };

static void *(*open_file)(const char *name, const char *mode);

static void pass_round(int distance)
{
    static int out[COUNT], in[COUNT];
    int previous = (world_rank + world_size - distance) % world_size;
    out[COUNT - 1] = world_rank + distance;
    MPI_Sendrecv(out, COUNT, MPI_INT, (world_rank + distance) % world_size, 0, in, COUNT, MPI_INT, previous,
                 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_EQUAL(in[COUNT - 1], previous + distance);
}

static void finish(void)
{
    for (int distance = 1; distance < world_size; distance++)
        pass_round(distance);
    test_end();
}

int main(void)
{
    CHECK(atexit(finish) == 0);
    void *library = dlopen("libssl.so.3", RTLD_NOW | RTLD_GLOBAL);
    CHECK(library && (*(void **)&open_file = dlsym(library, "BIO_new_file")));
    test_start();
    for (int round = 0; round < 3; round++) {
        CHECK(!open_file("/no/such/file", "r"));
        pass_round(1);
    }
    return 0;
}
