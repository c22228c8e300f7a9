/* The other jobs that this process knows: noticing their end, and forgetting them. */
#pragma once

#include "boot/spawn_request.h"
#include "dynamic/port.h"

/* A spawn whose children have not connected yet. */
struct birth {
    struct link link;
    int ticket;
    struct port *port; /* closed and cleared if the children fail */
    bool has_news;
    struct spawn_news news; /* the latest */
};

/* A birth gets mpiexec's news while it is on this list. */
extern INTERNAL struct list births;

/* From now on, whatever involves a job that dies is an error. Call it again after spawn_request. */
int jobs_watch(void);

/* Tells the processes that this one has been in touch with that it is finalizing. */
void jobs_say_farewell(void);

/* Ends the watch. A process that started its own mpiexec first waits for the children. */
void jobs_outlast_children(void);

/* Closes the connections to the jobs that no communicator includes any more, and frees what is known of them
 * unless a group still names them. */
void jobs_forget_unused(void);
