/* Starts the fabric as a job on several hosts would, and says what has become of that. With the number of a
 * GPU as the argument, that is current from before, and the ranks exchange its memory.
 *
 * internals: this program is linked with the library's objects.
 */
#include <signal.h>

#include "../gpu/device.h"

#undef LENGTH_OF
#include "net/callbacks.h"
#include "transport/fabric/fabric.h"

enum { BYTES = MIB + 8 };

/* Without the launcher's variables, which MPI_Init changes. */
static char *environment_as_text(void)
{
    char *text;
    FILE *stream = open_memstream(&text, &(size_t){0});
    CHECK(stream);
    for (char **entry = environ; *entry; entry++)
        if (!strstr(*entry, "MPIEXEC_") && !strstr(*entry, "OMPI_"))
            fprintf(stream, "%s\n", *entry);
    CHECK(fclose(stream) == 0);
    return text;
}

static void exchange_on_device(void)
{
    static char bytes[BYTES];
    char *outgoing = device_allocate(FROM_DEVICE, BYTES);
    char *incoming = device_allocate(FROM_DEVICE, BYTES);
    int other = (world_rank + 1) % world_size;
    device_copy(outgoing, memset(bytes, 1 + world_rank, BYTES), BYTES);
    MPI_Barrier(MPI_COMM_WORLD);
    int64_t copied = stand_in_count(STAND_IN_HOST_BYTES);
    MPI_Sendrecv(outgoing, BYTES, MPI_BYTE, other, 0, incoming, BYTES, MPI_BYTE, other, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    puts(stand_in_count(STAND_IN_HOST_BYTES) > copied ? "staged" : "not staged");
    device_copy(bytes, incoming, BYTES);
    CHECK(bytes[0] == 1 + other && memcmp(bytes, bytes + 1, BYTES - 1) == 0);
}

static void describe_choice(void)
{
    for (int index = 0; index < FABRIC_LIBRARY_LIMIT; index++)
        if (fabric_choice.failures[index][0])
            printf("%s fails: %s\n", fabric_libraries[index]->name, fabric_choice.failures[index]);
    if (fabric_choice.library)
        printf("rank %d uses %s: %s; on %s%s%s\n", world_rank, fabric_choice.library->name,
               fabric_port.network, fabric_port.devices, fabric_port.is_offloaded ? ", offloaded" : "",
               fabric_port.offloads_atomics ? ", with atomics" : "");
}

int main(int count, char **arguments)
{
    if (count > 1)
        device_start(atoi(arguments[1]));
    char *before = environment_as_text();
    void (*handler)(int) = signal(SIGSEGV, SIG_DFL);
    test_start();
    net_callbacks.fabric->offer();
    char *after = environment_as_text();
    CHECK(strcmp(before, after) == 0);
    CHECK(signal(SIGSEGV, handler) == SIG_DFL);
    free(before);
    free(after);
    describe_choice();
    if (count > 1)
        exchange_on_device();
    return test_end();
}
