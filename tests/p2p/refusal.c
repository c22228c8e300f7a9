/* The kernel starts to refuse single copies in mid-run, as a sandbox may. Buffers
 * are unmapped and mapped again between messages.
 *
 * not over UCX's cma: that transport is the system call which this forbids
 * not under qemu: it has neither seccomp nor process_vm_readv
 * run: 2 3
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "pattern.h"

enum { BYTES = 6 * MIB };

static void forbid(unsigned call)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH_OF(code), code}) == 0);
}

static void send_from_each(void)
{
    static unsigned char *data;
    static int key;
    for (int sender = 0; sender < world_size; sender++) {
        data = mmap(data, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | (data ? MAP_FIXED : 0),
                    -1, 0);
        CHECK(data != MAP_FAILED);
        key++;
        if (world_rank == sender) {
            pattern_fill(data, BYTES, 1, key);
            MPI_Send(data, BYTES, MPI_BYTE, next_rank(), 0, WORLD);
        } else if (previous_rank() == sender) {
            MPI_Recv(data, BYTES, MPI_BYTE, sender, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(pattern_holds(data, BYTES, 1, key));
        }
    }
}

int main(void)
{
    test_start();
    send_from_each();
    send_from_each();
    forbid(SYS_process_vm_writev);
    forbid(SYS_process_vm_readv);
    send_from_each();
    return test_end();
}
