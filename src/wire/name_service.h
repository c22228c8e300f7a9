/* The name service of MPI_Publish_name, shared by one user's processes on one host. It has no file and no
 * server.
 *
 * Each entry is a System V shared memory segment that only the user can read, and that is marked for removal
 * from the start. The kernel therefore removes it however its publisher ends. Until then it can be read
 * without the help of the publisher, which may be computing.
 */
#pragma once

#include "os/compiler.h"

enum { NAME_SERVICE_TEXT_LIMIT = 1024 }; /* for either name, with its terminator */

enum name_service_action { NAME_SERVICE_PUBLISH, NAME_SERVICE_LOOKUP, NAME_SERVICE_UNPUBLISH };

/* Returns 0 or an errno value: EEXIST if the service is already published, and ENOENT if the one to look up
 * or unpublish is not. `port` is the result of a lookup, and otherwise an argument. Any process may unpublish
 * an entry. `publisher` is any number, and identifies the entry for name_service_clear. */
int name_service_act(enum name_service_action action, const char *service, char port[NAME_SERVICE_TEXT_LIMIT],
                     uint64_t publisher);

/* Removes the entries that this process created for the publisher. */
void name_service_clear(uint64_t publisher);
