/* The handlers of a window's packets, at the target and at the origin. */
#pragma once

#include "rma/window.h"

/* Sets the handler of PACKET_WINDOW. */
void target_handlers_install(void);

/* Acts on a packet from a rank of the window. A malformed one is dropped. */
void target_handle_packet(struct win *win, int origin, enum rma_packet type, const void *body,
                          int64_t length);

/* For a window that is being freed. */
void target_abandon_transfers(struct win *win);
