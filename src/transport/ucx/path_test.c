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
#include "transport/ucx/endpoint.h"

_Static_assert((int)TRIAL_STEPS <= UCX_PROBES, "each step is a probe of the module's");

static void send_step(struct ucx_line *line, enum trial_step step)
{
    uint64_t label;
    _Static_assert(sizeof label == sizeof(struct trial_label), "the module keeps a label in one word");
    memcpy(&label, &(struct trial_label){line->other_id, step}, sizeof label);
    ucx->probe(line->endpoint, label, step == TRIAL_PROBE ? UCX_LONGEST_PROBE : 0);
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
    if (trial->was_heard[TRIAL_ANSWER])
        ucx->confirm(line->endpoint);
    return trial->was_heard[TRIAL_ANSWER];
}
