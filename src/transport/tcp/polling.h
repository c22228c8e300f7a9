/* Which open channels a poll reads directly, and when it asks epoll about the others. */
#pragma once

#include "net/connection.h"

void polling_add(struct tcp_channel *channel);
void polling_remove(struct tcp_channel *channel);

/* The function of an open channel's watch. */
void polling_notice(struct watch *watch, uint32_t events);

/* Something was written to the channel, or waits to be: an answer or room is likely soon. */
void polling_expect(struct tcp_channel *channel);

/* Whether a thread is about to sleep, or sleeping. */
void polling_set_drowsy(bool is_drowsy);

/* The transport's `poll`. */
bool polling_run(void);
