/* The receiving side of a window's packets. */
#pragma once

#include "rma/window.h"

/* Sets the handler of PACKET_WINDOW. */
void serve_prepare(void);

/* Acts on a packet from a rank of the window. One that makes no sense is dropped. */
void serve_rma_packet(struct win *win, int origin, enum rma_packet rma_packet, const void *body,
                      int64_t length);
