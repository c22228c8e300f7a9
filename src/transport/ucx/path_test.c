/* Finds out whether UCX really carries messages between two processes that may also use TCP.
 *
 * UCX takes a peer for reachable if its address looks right, as that of a host on a separate fabric does. So
 * the two start on their TCP connection. Each sends a probe over UCX, and answers the other's the same way.
 * The one that gets an answer has seen both directions work. It says so in a control message, which follows
 * its last packet on the connection, and the other side follows.
 *
 * Nobody waits for the outcome, so it needs no time limit, which a peer that computes or is stopped would
 * exceed. A path test that fails or never ends leaves the pair on TCP.
 */
#include "transport/ucx/endpoint.h"

_Static_assert((int)PATH_TEST_STEPS <= UCX_PROBES, "each step is a probe of the module's");

static void send_step(struct fabric_endpoint *endpoint, enum path_test_step step)
{
    uint64_t label;
    _Static_assert(sizeof label == sizeof(struct path_test_label), "the module keeps a label in one word");
    memcpy(&label, &(struct path_test_label){endpoint->other_id, step}, sizeof label);
    ucx->probe(endpoint->handle, label, step == PATH_TEST_PROBE ? UCX_LONGEST_PROBE : 0);
    endpoint->path_test.was_sent[step] = true;
}

void ucx_path_test_receive(const struct path_test_label *label)
{
    struct fabric_endpoint *endpoint = ucx_endpoint_find(label->endpoint);
    if (!endpoint || label->step >= PATH_TEST_STEPS)
        return;
    endpoint->path_test.was_received[label->step] = true;
    ucx_endpoint_make_busy(endpoint);
}

bool ucx_path_test_advance(struct fabric_endpoint *endpoint)
{
    const struct ucx_path_test *path_test = &endpoint->path_test;
    const struct connection *connection = endpoint->connection;
    if (!endpoint->handle || connection->state != CONNECTION_OPEN ||
        connection->carrier != CARRIER_STREAM_UNTIL_FABRIC_WORKS)
        return false;
    if (!path_test->was_sent[PATH_TEST_PROBE])
        send_step(endpoint, PATH_TEST_PROBE);
    if (path_test->was_received[PATH_TEST_PROBE] && !path_test->was_sent[PATH_TEST_ANSWER])
        send_step(endpoint, PATH_TEST_ANSWER);
    if (path_test->was_received[PATH_TEST_ANSWER])
        ucx->confirm(endpoint->handle);
    return path_test->was_received[PATH_TEST_ANSWER];
}
