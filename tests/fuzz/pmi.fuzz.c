/* Whatever lines a launcher answers with, the PMI-1 client goes on or explains why not.
 *
 * sources: src/boot/pmi.c src/boot/pmi1_client.c src/boot/slurm_step.c
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "boot/pmi.h"

static const char *const replies[] = {"cmd=response_to_init ",   "cmd=appnum ",     "cmd=universe_size ",
                                      "cmd=my_kvsname kvsname=", "cmd=put_result ", "cmd=barrier_out ",
                                      "cmd=get_result value="};

/* Each line of the input continues the right start of a reply, unless it starts with '!'. The socket keeps
 * the replies apart, as a launcher's waiting for each request does. */
static void queue_replies(int socket, const uint8_t *data, size_t size)
{
    for (size_t index = 0; index < LENGTH_OF(replies); index++) {
        const uint8_t *end = memchr(data, '\n', size);
        size_t length = end ? (size_t)(end + 1 - data) : size;
        size_t is_raw = length > 0 && *data == '!';
        struct iovec parts[] = {{(char *)replies[index], is_raw ? 0 : strlen(replies[index])},
                                {(uint8_t *)data + is_raw, length - is_raw}};
        sendmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_DONTWAIT);
        data += length;
        size -= length;
    }
    shutdown(socket, SHUT_WR);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];
    char text[MPI_MAX_ERROR_STRING];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0)
        abort();
    snprintf(text, sizeof text, "%d", ends[0]);
    setenv("PMI_FD", text, true);
    queue_replies(ends[1], data, size);

    struct pmi_task task;
    uint8_t value[8];
    size_t length = sizeof value;
    bool has_failed = pmi1_client.open(&task) || pmi_put_bytes(&pmi1_client, "key", "value", 5) ||
                      pmi1_client.fence() || pmi_get_bytes(&pmi1_client, 0, "key", value, &length);
    if (length > sizeof value || (has_failed && !error_explanation(MPI_ERR_OTHER, text)))
        abort();
    close(ends[0]);
    close(ends[1]);
    return 0;
}
