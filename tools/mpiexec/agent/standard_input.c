#include "mpiexec/agent/standard_input.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/list.h"
#include "mpiexec/agent/agent.h"
#include "mpiexec/common/event_loop.h"
#include "mpiexec/common/rank_set.h"

struct input {
    struct link link;
    struct watch watch;
    size_t written; /* of the backlog */
};

static struct list inputs;
static struct queue backlog;
static bool has_ended;
static bool has_asked;
static bool was_full;

/* The other ranks get an empty, closed pipe. */
int input_connect(int job, int rank)
{
    bool reads = job == FIRST_JOB && rank_set_contains(agent.capture.input_ranks, rank);
    if (reads && agent.capture.inherits_input)
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    if (reads) {
        struct input *input = allocate(1, sizeof *input);
        watch_open(&input->watch, ends[1], NULL);
        list_append(&inputs, &input->link);
    } else {
        close(ends[1]);
    }
    return ends[0];
}

void input_take(struct reader bytes)
{
    has_asked = false;
    has_ended = bytes.left == 0;
    put_raw(&backlog.writer, bytes.next, bytes.left);
    require(!backlog.writer.failed, "get memory");
}

/* False once the rank has had all, or has closed its input. */
static bool feed(struct input *input, struct reader bytes)
{
    size_t left = bytes.left - input->written;
    ssize_t written = left ? write(input->watch.descriptor, bytes.next + input->written, left) : 0;
    if (written < 0 && errno != EAGAIN)
        return false;
    input->written += maximum(written, 0);
    watch_for(&input->watch, input->written < bytes.left ? EPOLLOUT : 0);
    return !has_ended || input->written < bytes.left;
}

static void tell_head(bool is_any_starved)
{
    bool is_full = queue_contents(&backlog).left > INPUT_BACKLOG_LIMIT;
    if ((!is_any_starved || has_asked) && is_full == was_full)
        return;
    size_t start = frame_begin(agent.to_head, FRAME_INPUT_WANTED, agent.host);
    put_number(agent.to_head, is_any_starved);
    put_number(agent.to_head, is_full);
    frame_end(agent.to_head, start);
    has_asked |= is_any_starved;
    was_full = is_full;
}

void input_progress(void)
{
    struct reader bytes = queue_contents(&backlog);
    size_t written_to_all = bytes.left;
    bool is_any_starved = false;
    FOR_EACH (struct input, input, &inputs) {
        if (feed(input, bytes)) {
            written_to_all = minimum((int64_t)written_to_all, (int64_t)input->written);
            is_any_starved |= input->written == bytes.left;
        } else {
            list_remove(&inputs, &input->link);
            watch_close(&input->watch);
            free(input);
        }
    }
    FOR_EACH (struct input, input, &inputs)
        input->written -= written_to_all;
    queue_drop(&backlog, written_to_all);
    tell_head(is_any_starved);
}
