/* How `dunlin ps` and `dunlin status` reach an mpiexec.
 *
 * The head listens on an abstract Unix socket, which leaves no file behind. The name has a random part so
 * that others cannot take it first, and clients find it in /proc/net/unix. Each end closes the connection
 * unless the peer is the same user. The client sends one byte, and reads the answer until the end of file.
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
