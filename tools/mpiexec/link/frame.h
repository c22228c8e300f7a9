/* The protocol between the head, which is the mpiexec that the user started, and its agent on each host.
 *
 * The head makes every decision. An agent starts processes, and relays their messages, output and exits. A
 * frame is its length, its kind, a host's number and the fields listed below (wire/codec.h). The host is the
 * destination of a frame from the head, or the source of a frame to the head. A change here or in
 * wire/control_protocol.h must raise AGENT_VERSION, which an agent checks as it starts.
 */
#pragma once

#include "mpiexec/common/support.h"

#define AGENT_OPTION "--agent"
enum { AGENT_VERSION = 4 };

/* An agent's first bytes. Anything before them is the output of a login script, and is skipped. */
#define AGENT_GREETING "\001Dunlin agent\n"

enum { HEAD = 0, LOCAL_HOST = 1, HOST_LIMIT = 1 << 20 };
enum { FIRST_JOB = 0, ALL_JOBS = -1 };
enum { STREAM_OUTPUT, STREAM_ERROR, STREAMS };

enum {
    FRAME_LIMIT = 256 * MIB,
    CHUNK_LIMIT = 64 * KIB,          /* of input or output in one frame */
    INPUT_BACKLOG_LIMIT = 256 * MIB, /* that an agent keeps for ranks which read less than others */
    OUTPUT_WINDOW = 512 * KIB,       /* that an agent sends before it waits for credit */
};

enum frame_kind {
    /* Between the two ends of one link. */
    FRAME_HEARTBEAT, /* shows that the sender is not stopped */
    FRAME_KEEPALIVE, /* the parent's invitation to a connection (keepalive.h) */

    /* Between the mpiexecs of a rendezvous. A guest also sends FRAME_SIGNALLED and FRAME_HOST_LOST. */
    FRAME_ARRIVAL,    /* random id, index, count, DUNLIN_ENCRYPT's value, hash of the programs, host's name */
    FRAME_INVITATION, /* for an agent: invitation (callback.h), secret */
    FRAME_VERDICT,    /* exit status, message */

    /* From the head. */
    FRAME_OPEN,         /* a new host's number and name, the seconds for which it may be late, enum launcher,
                           secret's variable or group's label, command */
    FRAME_SETUP,        /* heartbeat interval in ms, link timeout, interfaces, ports, variables to set,
                           defaults for variables, struct capture, whether to keep detached helpers */
    FRAME_START,        /* job, size, list of commands (head/launch.c), struct host_job */
    FRAME_SURVEY,       /* whether to list GPUs, whether the job sets CUDA_VISIBLE_DEVICES, its value */
    FRAME_ADOPT,        /* the process at CONTROL_DESCRIPTOR is the first job */
    FRAME_NEXT_PROGRAM, /* job, its new id (head/next_program.h) */
    FRAME_SIGNAL,       /* job or ALL_JOBS, signal */
    FRAME_TERMINATE,    /* the same, for a signal that ends the job (agent/rank_signals.h) */
    FRAME_TO_RANK,      /* job, rank, a message of wire/control_protocol.h */
    FRAME_PMI_REPLY,    /* job, rank, bytes */
    FRAME_INPUT,        /* bytes for the ranks that read; none at their end */
    FRAME_CREDIT,       /* the number of bytes of output that the head has dealt with */
    FRAME_SAMPLE,       /* asks for a FRAME_PROCESS_STATE of each rank */
    FRAME_STOP,

    /* To the head. */
    FRAME_FROM_RANK,     /* job, rank, a message of wire/control_protocol.h */
    FRAME_PMI_REQUEST,   /* job, rank, bytes */
    FRAME_OUTPUT,        /* job, rank, stream, the job's size, pid, bytes; none at their end */
    FRAME_ENDED,         /* job, rank, exit status, what happened, as in "exited with status 3" */
    FRAME_PROCESS_STATE, /* job, rank, pid, state, time, CPU time, messages, is waiting, latest call */
    FRAME_TOPOLOGY,      /* struct topology; answers FRAME_SURVEY */
    FRAME_BOUND,         /* job, rank, its CPUs and GPUs for --report-bindings */
    FRAME_INPUT_WANTED,  /* whether a rank has read all, whether the host's backlog is full */
    FRAME_SIGNALLED,     /* a signal that the agent itself got */
    FRAME_TIME_WANTED,   /* job, rank; it handles the signal of FRAME_TERMINATE */
    FRAME_HOST_SILENT,   /* duration, whether the agent has started; from its parent, at each heartbeat */
    FRAME_HOST_LATE,     /* why ssh has failed; from its parent, which will try again */
    FRAME_HOST_LOST,     /* why; the host's parent sends it on the host's behalf */
};

/* What starts an agent, and so what its link is. */
enum launcher {
    LAUNCHER_SSH,       /* the command's standard streams */
    LAUNCHER_CALL_BACK, /* a scheduler's command, and a connection that the agent makes (callback.h) */
    LAUNCHER_GROUP,     /* such a connection, and one start for many hosts (agent_group.h) */
};

struct frame {
    enum frame_kind kind;
    int host;
    struct reader fields;
    struct reader whole;
    struct agent_link *link; /* that it came by, if an agent_link delivers it */
};

/* How the ranks' standard streams are connected. */
struct capture {
    bool is_merged;      /* both outputs go to one place, so one descriptor keeps their order */
    bool inherits_input; /* one rank reads, and gets mpiexec's own input, not a relay of it */
    char *input_ranks;   /* common/rank_set.h */
    bool is_terminal[STREAMS];
    int rows;
    int columns;
};

/* Adds a frame to a writer: the fields are put between these two calls. */
size_t frame_begin(struct writer *writer, enum frame_kind kind, int host);
void frame_end(struct writer *writer, size_t start);

/* Takes the first frame if it is all there. Otherwise false, and the stream has failed if it is malformed. */
bool frame_next(struct reader *stream, struct frame *frame);

void put_capture(struct writer *writer, const struct capture *capture);
struct capture get_capture(struct reader *reader);
