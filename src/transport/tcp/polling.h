/* Which open connections a poll reads directly, and when it asks epoll about the others. */
#pragma once

#include "net/connection.h"

void polling_add(struct connection *connection);
void polling_remove(struct connection *connection);

/* The connection's watch has reported it. */
void polling_mark_ready(struct connection *connection);

/* Something was written to the connection, or waits to be: an answer or room is likely soon. */
void polling_expect(struct connection *connection);

/* Whether a thread is about to sleep, or sleeping. */
void polling_set_sleeping(bool is_sleeping);

/* The transport's `poll`. */
bool polling_run(void);
