/* The other jobs that this process knows: detecting their end, and freeing their state. */
#pragma once

#include "boot/spawn_request.h"
#include "dynamic/port.h"

/* A spawn whose children have not connected yet. */
struct pending_spawn {
    struct link link;
    int ticket;
    struct port *port; /* closed and cleared if the children fail */
    bool has_news;
    struct spawn_status news; /* the latest */
};

/* A spawn gets mpiexec's reports while it is on this list. */
extern INTERNAL struct list pending_spawns;

/* From now on, whatever involves a job that dies is an error. Call it again after spawn_request. */
int jobs_watch(void);

/* Notifies every process that has exchanged a packet with this one that it is finalizing. */
void jobs_announce_finalize(void);

/* Ends the watch. A process that started its own mpiexec first waits for the children. */
void jobs_await_children(void);

/* Closes the connections to the jobs that no communicator includes any more, and frees what is known of them
 * unless a group still names them. */
void jobs_forget_unused(void);
