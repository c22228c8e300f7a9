#include "mpiexec/agent/standard_streams.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/list.h"
#include "mpiexec/agent/agent.h"
#include "mpiexec/agent/standard_input.h"
#include "mpiexec/common/event_loop.h"

/* Draining reads more than a pipe holds, but is limited because another process may keep writing. */
enum { DRAIN_CHUNKS = 32 };

struct output {
    struct link link;
    struct watch watch;
    int job;
    int rank;
    int stream;
    int job_size;
    pid_t pid; /* 0 while the rank starts */
};

static struct list outputs;
static int64_t credit = OUTPUT_WINDOW;
static bool is_any_stalled;

/* Returns false if there is nothing more to read for now. Frees the output at end of file, which a terminal
 * reports as EIO. */
static bool forward(struct output *output)
{
    static uint8_t chunk[CHUNK_LIMIT];
    ssize_t length = read(output->watch.descriptor, chunk, sizeof chunk);
    if (length < 0 && errno == EAGAIN)
        return false;
    length = maximum(length, 0);
    size_t start = agent_begin_frame(FRAME_OUTPUT, output->job, output->rank);
    put_number(agent.to_head, output->stream);
    put_number(agent.to_head, output->job_size);
    put_number(agent.to_head, (int)maximum(output->pid, 0));
    put_bytes(agent.to_head, chunk, length);
    frame_end(agent.to_head, start);
    credit -= length;
    if (length > 0)
        return true;
    list_remove(&outputs, &output->link);
    watch_close(&output->watch);
    free(output);
    return false;
}

/* An output that has been read goes to the back of the list, so that new credit reaches the others first. */
static void output_ready(struct watch *watch)
{
    struct output *output = CONTAINER_OF(watch, struct output, watch);
    if (credit <= 0) {
        is_any_stalled = true;
        watch_for(watch, 0);
        return;
    }
    list_remove(&outputs, &output->link);
    list_append(&outputs, &output->link);
    forward(output);
}

void streams_take_credit(int bytes)
{
    credit += bytes;
    if (credit <= 0 || !is_any_stalled)
        return;
    is_any_stalled = false;
    FOR_EACH (struct output, output, &outputs)
        watch_for(&output->watch, EPOLLIN);
}

void streams_drain(int job, int rank)
{
    FOR_EACH (struct output, output, &outputs) {
        int chunks = output->job == job && output->rank == rank ? DRAIN_CHUNKS : 0;
        while (chunks-- > 0 && forward(output))
            continue;
    }
}

/* Output processing is turned off, because the user's terminal does it later. */
static bool open_terminal(int ends[2])
{
    int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    ends[0] = posix_openpt(flags);
    if (ends[0] < 0)
        return false;
    ends[1] = unlockpt(ends[0]) == 0 ? ioctl(ends[0], TIOCGPTPEER, flags) : -1;
    if (ends[1] < 0) {
        close(ends[0]);
        return false;
    }
    struct termios modes;
    if (tcgetattr(ends[1], &modes) == 0) {
        modes.c_oflag &= ~OPOST;
        tcsetattr(ends[1], TCSANOW, &modes);
    }
    ioctl(ends[1], TIOCSWINSZ,
          &(struct winsize){.ws_row = agent.capture.rows, .ws_col = agent.capture.columns});
    return true;
}

static int connect_output(int job, int rank, int job_size, int stream)
{
    int ends[2];
    if (!(agent.capture.is_terminal[stream] && open_terminal(ends)) && pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    struct output *output = allocate(1, sizeof *output);
    *output = (struct output){.job = job, .rank = rank, .stream = stream, .job_size = job_size};
    watch_open(&output->watch, ends[0], output_ready);
    list_append(&outputs, &output->link);
    return ends[1];
}

bool streams_connect(int job, int rank, int job_size, int ends[3])
{
    ends[STDIN_FILENO] = input_connect(job, rank);
    ends[STDOUT_FILENO] = connect_output(job, rank, job_size, STREAM_OUTPUT);
    ends[STDERR_FILENO] = agent.capture.is_merged ? fcntl(ends[STDOUT_FILENO], F_DUPFD_CLOEXEC, 0)
                                                  : connect_output(job, rank, job_size, STREAM_ERROR);
    return ends[STDIN_FILENO] >= 0 && ends[STDOUT_FILENO] >= 0 && ends[STDERR_FILENO] >= 0;
}

void streams_close_ends(const int ends[3], pid_t pid)
{
    for (struct output *output = LIST_ELEMENT(struct output, outputs.last); output && !output->pid;
         output = LIST_ELEMENT(struct output, output->link.previous))
        output->pid = pid;
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (ends[stream] >= 0)
            close(ends[stream]);
}

bool streams_have_ended(void)
{
    return !outputs.first;
}
