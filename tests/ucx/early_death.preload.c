/* The process on node2 dies once it has introduced itself, and the others take their time to connect to it.
 * With DIE_WHILE_CONNECTING, it dies instead of accepting a connection of UCX's tcp, whose first write fails.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#pragma GCC visibility push(default)

#define REAL(function) ((__typeof__(&(function)))dlsym(dlopen("libucp.so.0", RTLD_LAZY), #function))

enum { DELAY_MICROSECONDS = 300000 };

static bool delays_connect;

static bool is_victim(void)
{
    struct utsname host;
    return uname(&host) == 0 && strcmp(host.nodename, "node2") == 0;
}

unsigned ucp_worker_progress(void *worker)
{
    static int polls;
    if (++polls == 2 && is_victim() && !getenv("DIE_WHILE_CONNECTING"))
        raise(SIGKILL);
    return REAL(ucp_worker_progress)(worker);
}

int ucp_ep_create(void *worker, const void *parameters, void **endpoint)
{
    delays_connect = getenv("DIE_WHILE_CONNECTING") && !is_victim();
    if (!delays_connect)
        usleep(DELAY_MICROSECONDS);
    int status = REAL(ucp_ep_create)(worker, parameters, endpoint);
    delays_connect = false;
    return status;
}

int connect(int socket, const void *address, unsigned length)
{
    int result = (int)syscall(SYS_connect, socket, address, length);
    if (delays_connect)
        usleep(DELAY_MICROSECONDS);
    return result;
}

int accept(int socket, void *address, unsigned *length)
{
    if (is_victim() && getenv("DIE_WHILE_CONNECTING"))
        raise(SIGKILL);
    return (int)syscall(SYS_accept4, socket, address, length, 0);
}
