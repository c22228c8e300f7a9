/* Sends from and into buffers that are unmapped, mapped again at the same address and refilled, and checks
 * every byte. Then says whether UCX was loaded, and whether that changed the process. With the argument
 * "die", rank 1 is lost. */
#include <signal.h>
#include <sys/mman.h>

#include "../p2p/pattern.h"

enum { LONGEST = 3 * MIB, ROUNDS = 6 };

static unsigned char *map_again(unsigned char *address)
{
    CHECK(!address || munmap(address, LONGEST) == 0);
    void *mapped = mmap(address, LONGEST, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
    CHECK(mapped != MAP_FAILED);
    return mapped;
}

static void exchange_remapped(void)
{
    unsigned char *outgoing = NULL;
    unsigned char *incoming = NULL;
    for (int round = 0; round < ROUNDS; round++) {
        int bytes = LONGEST >> round % 3 * 3;
        outgoing = map_again(outgoing);
        incoming = map_again(incoming);
        pattern_fill(outgoing, bytes, 1, round + world_rank);
        MPI_Sendrecv(outgoing, bytes, MPI_BYTE, next_rank(), 0, incoming, bytes, MPI_BYTE, previous_rank(), 0,
                     WORLD, MPI_STATUS_IGNORE);
        CHECK(pattern_holds(incoming, bytes, 1, round + previous_rank()));
    }
}

static void print_lines_with(const char *path, const char *word)
{
    char line[1024];
    FILE *file = fopen(path, "r");
    CHECK(file);
    while (fgets(line, sizeof line, file))
        if (strstr(line, word))
            fputs(line, stdout);
    fclose(file);
}

static void ignore(int number)
{
    (void)number;
}

int main(int count, char **arguments)
{
    const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGHUP};
    char start_of_munmap[16];
    memcpy(start_of_munmap, (void *)munmap, sizeof start_of_munmap);
    for (int index = 0; index < LENGTH_OF(signals); index++)
        signal(signals[index], ignore);
    test_start();
    exchange_remapped();
    if (count > 1 && strcmp(arguments[1], "die") == 0) {
        if (world_rank == 1)
            raise(SIGKILL);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
    }
    for (int index = 0; index < LENGTH_OF(signals); index++)
        if (signal(signals[index], SIG_DFL) != ignore)
            printf("the handler of signal %d was replaced\n", signals[index]);
    if (memcmp(start_of_munmap, (void *)munmap, sizeof start_of_munmap) != 0)
        puts("munmap was patched");
    CHECK(!getenv("UCX_MEM_EVENTS"));
    print_lines_with("/proc/self/maps", "libucp.so");
    return test_end();
}
