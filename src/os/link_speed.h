/* How fast a network interface is, by sysfs. */
#pragma once

#include "os/compiler.h"

/* In Mbit/s, or zero if the kernel does not know. A driver may have to ask the card. */
int64_t link_speed_of(const char *interface);
