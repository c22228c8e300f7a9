/* The receiving side of a window's packets. */
#pragma once

#include "rma/window.h"

/* Sets the handler of PACKET_WINDOW. */
void serve_prepare(void);

/* Acts on a notice from a rank of the window. One that makes no sense is dropped. */
void serve_notice(struct win *win, int origin, enum notice notice, const void *body, int64_t length);
