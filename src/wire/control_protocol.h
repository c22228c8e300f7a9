/* The protocol between a rank and mpiexec, over the control socket.
 *
 * A rank inherits that SEQPACKET socket at a fixed descriptor, so it needs neither an environment nor a name
 * that is visible in its namespaces. The bootstrap record is queued on it before the rank starts. Each
 * message is one packet (codec.h) that starts with its kind; its fields are listed below.
 */
#pragma once

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "os/compiler.h"

enum {
    CONTROL_DESCRIPTOR = 219,     /* out of the way of those that shells and scripts pick */
    CONTROL_PMI_DESCRIPTOR = 220, /* PMI_FD, which is for other MPIs' libraries alone */
    CONTROL_MAGIC = 0x6c6e7544,
    CONTROL_VERSION = 2,
    CONTROL_MESSAGE_LIMIT = 128 * KIB,
    CONTROL_REPLY_LIMIT = 2 * KIB, /* for messages to a rank */
};

/* Tells a rank's descendants that mpiexec started them, and the size of the job. */
#define CONTROL_VARIABLE "MPIEXEC_JOB_SIZE"

/* "INODE:NAME": the inode of the rank's control socket, and the abstract socket on which its agent listens. A
 * program that has the rank's variables but not its socket sends the inode and a reason there, which fails
 * the job. The reply is one byte: true if the rank has already joined, in which case the program is a job of
 * its own. A rank empties the variable when it joins. */
#define CONTROL_SOCKET_VARIABLE "MPIEXEC_RANK_SOCKET"

/* Open MPI's own library cannot join the job, and would run each rank as a singleton. This guard prevents
 * that: the variable names a component that does not exist, so Open MPI's MPI_Init fails. */
#define CONTROL_GUARD_VARIABLE "OMPI_MCA_hook"
#define CONTROL_GUARD "Open-MPI-cannot-join-Dunlin-job-"
enum { CONTROL_GUARD_SIZE = sizeof CONTROL_GUARD + 2 * sizeof(uint32_t) };

/* The name includes part of the job's id, so that printing an older job's log does not trigger the guard. */
static inline void control_name_guard(char name[CONTROL_GUARD_SIZE], const void *job_id)
{
    uint32_t tag;
    memcpy(&tag, job_id, sizeof tag);
    snprintf(name, CONTROL_GUARD_SIZE, CONTROL_GUARD "%08x", tag);
}

/* The variables that keep another MPI from running as a singleton. They are passed through wrappers that
 * clear the environment. */
#define CONTROL_JOB_VARIABLES CONTROL_GUARD_VARIABLE, CONTROL_VARIABLE, "PMI_FD", "PMI_RANK", "PMI_SIZE"

/* This setting is read directly from the environment, since it is needed before the others are loaded. */
#define CONTROL_SINGLETONS_SETTING "DUNLIN_SINGLETONS"
#define CONTROL_SINGLETONS_ADVICE                                                                            \
    "If each rank is meant to run alone, set " CONTROL_SINGLETONS_SETTING "=allow"

static inline bool control_demands_singleton(const char *setting)
{
    return setting && strcasecmp(setting, "alone") == 0;
}

static inline bool control_allows_singletons(const char *setting)
{
    return control_demands_singleton(setting) || (setting && strcasecmp(setting, "allow") == 0);
}

/* Makes mpiexec serve the process that started it, over the socket at CONTROL_DESCRIPTOR. The next word is
 * the size of that process's job. */
#define CONTROL_ADOPT_OPTION "--adopt"

/* This key is in a rank's info under --with-ft. */
#define CONTROL_TOLERANCE_KEY "with_ft"

/* The bootstrap record holds CONTROL_MAGIC, CONTROL_VERSION, the rank, whether the host is oversubscribed,
 * and whether it is for the rank's first MPI program. These descriptors come with it. */
enum { BOOTSTRAP_RECORD_DESCRIPTION, BOOTSTRAP_RECORD_MEMORY, BOOTSTRAP_RECORD_FIRST_WAKEUP_FD };

/* The description is a memfd that holds: the job's id, its size, the command's number, the universe size, the
 * parent's text, a list of settings, a list of info, whether the job spans hosts, and if so the host of each
 * rank. */

/* The longest reason why a spawned job failed, with its terminator. */
enum { SPAWN_REASON_LIMIT = 400 };

enum control_kind {
    /* From a rank. */
    CONTROL_JOINED,
    CONTROL_LEFT,
    CONTROL_NEXT_PROGRAM, /* answered by a bootstrap record, once all ranks have asked */
    CONTROL_OBSERVED,     /* entries (wire/observation_protocol.h) */
    CONTROL_ABORT,        /* exit status, reason */
    CONTROL_PUBLISH,      /* network address, fabric address */
    CONTROL_LOOK_UP,      /* rank */
    CONTROL_SPAWN,  /* ticket, text, ABI, home, count; for each: ranks, words, info, folder, path, host */
    CONTROL_LISTEN, /* asks for CONTROL_JOB_LOST from now on */
    CONTROL_NAME,   /* action (name_service.h), service, port */
    CONTROL_FAULT_MESSAGE,    /* both ways: whether it is the last part, bytes (fault_protocol.h) */
    CONTROL_SAMPLE_ADDRESSES, /* the addresses of enum vital, for the agent */
    CONTROL_WAIT_STATE,       /* wave, action, activity, time waited, is alone, balances, call, location, wait
                                 report */
    CONTROL_NUDGE,            /* echoed by mpiexec, to make the socket readable */

    /* To a rank. */
    CONTROL_PROBE,        /* struct probe */
    CONTROL_ADDRESS,      /* whether the rank has ended, whether it has published, what it published */
    CONTROL_NAMED,        /* errno value, port */
    CONTROL_SPAWNED,      /* ticket, job id, size, empty reason */
    CONTROL_SPAWN_FAILED, /* ticket, job id, size, reason */
    CONTROL_JOB_LOST,     /* ticket, job id, size, reason */
};

/* A rank reports its wait after half a second, again when its activity count or its action changes, and in
 * reply to a probe. The wave is that of the latest probe that it has read. "Is alone" means that its job has
 * one rank. The balances are pairs of a job's id and a count of packets (inspect/deadlock/probe.h), its own
 * job first. An empty call means that the rank has stopped waiting. */
struct probe {
    int wave;
    enum {
        PROBE_COUNT,
        PROBE_DESCRIBE, /* also asks for the location and the wait report (inspect/deadlock/wait_report.h) */
        PROBE_IN_GRACE_PERIOD, /* as the one before; another thread or a child may be writing a checkpoint */
        PROBE_QUIT,            /* ends a deadlocked process that mpiexec did not start */
    } request;
};

/* In a wait report it precedes each number that is a rank of the job. */
enum { WAIT_REPORT_RANK_MARK = 1 };

/* What a waiting rank wants done if all others are blocked too. The mildest of all ranks' actions applies. */
enum deadlock_action {
    DEADLOCK_ACTION_UNKNOWN,
    DEADLOCK_ACTION_DOUBT,
    DEADLOCK_ACTION_WARN,
    DEADLOCK_ACTION_ABORT
};

/* How many consecutive waves, half a second apart, must find that nothing has changed. */
static inline int deadlock_action_waves(enum deadlock_action action)
{
    return action == DEADLOCK_ACTION_DOUBT ? 20 : 2;
}

static inline const char *deadlock_action_message(enum deadlock_action action)
{
    if (action == DEADLOCK_ACTION_DOUBT)
        return "possible deadlock: every rank waits, no message is on its way, and no other thread has run "
               "for 10 s";
    return action == DEADLOCK_ACTION_WARN
               ? "deadlock: every rank waits, and no message is on its way; the job is left running"
               : "deadlock: every rank waits, and no message is on its way";
}

/* What the agent reads from a rank's memory: a pointer to the name of its latest call, a byte, and two counts
 * of messages. */
enum vital { SAMPLE_FUNCTION, SAMPLE_IS_WAITING, SAMPLE_SENT, SAMPLE_RECEIVED, VITALS };

/* The exit status for the code of MPI_Abort: no failure may look like success. */
static inline int control_exit_status(int code)
{
    return code != 0 && (code & UINT8_MAX) == 0 ? 1 : code & UINT8_MAX;
}
