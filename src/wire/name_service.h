/* The board on which one user's processes on a host post the names of services.
 *
 * Each notice is a System V shared memory segment that only the user can read, and that is marked for removal
 * from the start. The kernel therefore removes it when its poster ends, in whatever way, and until then it
 * can be read with no help from the poster, who may be computing. There is no file and no server.
 */
#pragma once

#include "os/compiler.h"

enum { BOARD_TEXT_LIMIT = 1024 }; /* for either name, with its terminator */

enum board_action { BOARD_POST, BOARD_READ, BOARD_WITHDRAW };

/* Returns 0 or an errno value: EEXIST if the service to post is posted already, and ENOENT if the one to read
 * or withdraw is not. `port` is written by BOARD_READ and read by the others. A notice may be withdrawn by
 * any process. `poster` is any number that board_clear will be given. */
int board_act(enum board_action action, const char *service, char port[BOARD_TEXT_LIMIT], uint64_t poster);

/* Removes the notices that this process put up for the poster. */
void board_clear(uint64_t poster);
