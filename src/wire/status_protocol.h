/* How `dunlin ps` and `dunlin status` reach an mpiexec.
 *
 * The head listens on an abstract Unix socket, which is no file and goes with the process. A random part
 * keeps others from taking its name first, so clients find it in /proc/net/unix. Each end hangs up unless the
 * kernel says that the other is the same user. The client sends one byte, and reads a text to its end.
 */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <unistd.h>

/* With the user's id. The job's number, a slash and the random part follow. */
#define STATUS_SERVER_PREFIX "dunlin-job/%u/"

enum { STATUS_SERVER_SUMMARY = 's', STATUS_SERVER_TEXT = 't', STATUS_SERVER_JSON = 'j' };

static inline bool status_server_is_own_user(int socket)
{
    struct ucred other;
    socklen_t length = sizeof other;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &other, &length) == 0 && other.uid == geteuid();
}
