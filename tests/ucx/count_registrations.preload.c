/* Counts the memory regions that a process registers with RDMA devices. Every call of libibverbs for the
 * host's memory ends in this one, through which its drivers reach the kernel. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

static int count;

int registration_count(void)
{
    return count;
}

int ibv_cmd_reg_mr(void *domain, void *address, size_t length, uint64_t device_address, int access,
                   void *region, void *command, size_t command_size, void *answer, size_t answer_size)
{
    __typeof__(&ibv_cmd_reg_mr) real = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY), "ibv_cmd_reg_mr");
    count++;
    return real(domain, address, length, device_address, access, region, command, command_size, answer,
                answer_size);
}
