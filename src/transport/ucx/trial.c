/* Finds out whether UCX really carries messages between two processes that may also use TCP.
 *
 * UCX takes a peer for reachable if its address looks right, as that of a host on a separate fabric does. So
 * the two start on their TCP connection. Each sends a probe over UCX, and answers the other's the same way.
 * The one that gets an answer has seen both directions work. It says so in a memo, which is its last packet
 * with a body on the connection, and the other side follows.
 *
 * Nobody waits for the outcome, so it needs no time limit, which a peer that computes or is stopped would
 * exceed. A trial that fails or never ends leaves the pair on TCP.
 */
#include "transport/ucx/line.h"

/* Fills a packet of the largest size that RDMA has, which a network with too small an MTU drops. */
enum { PROBE_LENGTH = 5 * KIB };

static void send_step(struct ucx_line *line, enum trial_step step)
{
    static char padding[PROBE_LENGTH];
    struct trial_label *label = &line->trial.labels[step];
    *label = (struct trial_label){line->other_id, step};
    struct ucx_operation sending = ucx->send(line->endpoint, label, sizeof *label, padding,
                                             step == TRIAL_PROBE ? sizeof padding : 0, false);
    ucx->abandon(&sending);
    line->trial.was_sent[step] = true;
}

void ucx_trial_hear(const struct trial_label *label)
{
    struct ucx_line *line = ucx_line_find(label->line);
    if (!line || label->step >= TRIAL_STEPS)
        return;
    line->trial.was_heard[label->step] = true;
    ucx_line_make_busy(line);
}

bool ucx_trial_advance(struct ucx_line *line)
{
    const struct ucx_trial *trial = &line->trial;
    if (!line->endpoint || !ucx_line_is_on_trial(line))
        return false;
    if (!trial->was_sent[TRIAL_PROBE])
        send_step(line, TRIAL_PROBE);
    if (trial->was_heard[TRIAL_PROBE] && !trial->was_sent[TRIAL_ANSWER])
        send_step(line, TRIAL_ANSWER);
    return trial->was_heard[TRIAL_ANSWER];
}
