/* The name service on which one user's processes on a host post the names of services.
 *
 * Each entry is a System V shared memory segment that only the user can read, and that is marked for removal
 * from the start. The kernel therefore removes it when its poster ends, in whatever way, and until then it
 * can be read with no help from the poster, who may be computing. There is no file and no server.
 */
#pragma once

#include "os/compiler.h"

enum { NAME_SERVICE_TEXT_LIMIT = 1024 }; /* for either name, with its terminator */

enum name_service_action { NAME_SERVICE_POST, NAME_SERVICE_READ, NAME_SERVICE_WITHDRAW };

/* Returns 0 or an errno value: EEXIST if the service to post is posted already, and ENOENT if the one to read
 * or withdraw is not. `port` is written by NAME_SERVICE_READ and read by the others. An entry may be
 * withdrawn by any process. `poster` is any number that name_service_clear will be given. */
int name_service_act(enum name_service_action action, const char *service, char port[NAME_SERVICE_TEXT_LIMIT],
                     uint64_t poster);

/* Removes the entries that this process put up for the poster. */
void name_service_clear(uint64_t poster);
