/* Makes a call of the doctor's go wrong on node2, as FAULT says. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

static bool has_fault(const char *name)
{
    struct utsname host;
    const char *fault = getenv("FAULT");
    return fault && strcmp(fault, name) == 0 && uname(&host) == 0 && strcmp(host.nodename, "node2") == 0;
}

typedef int send_call(char *data, int count, void *type, int rank, int tag, void *comm, void *request);
typedef int put_call(char *data, int count, void *type, int rank, intptr_t offset, int target_count,
                     void *target_type, void *window);

EXPORT send_call MPI_Isend;
EXPORT put_call MPI_Put;

int MPI_Isend(char *data, int count, void *type, int rank, int tag, void *comm, void *request)
{
    bool is_long = count > 100000;
    if (is_long && has_fault("changes a message"))
        data[count - 1] = (char)~data[count - 1];
    if (is_long && has_fault("loses a message"))
        tag += 100;
    if (has_fault("crashes"))
        abort();
    return ((send_call *)dlsym(RTLD_NEXT, "MPI_Isend"))(data, count, type, rank, tag, comm, request);
}

int MPI_Put(char *data, int count, void *type, int rank, intptr_t offset, int target_count, void *target_type,
            void *window)
{
    int lost = has_fault("cuts a put short") ? 100 : 0;
    while (has_fault("hangs in a put"))
        pause();
    return ((put_call *)dlsym(RTLD_NEXT, "MPI_Put"))(data, count - lost, type, rank, offset,
                                                     target_count - lost, target_type, window);
}
