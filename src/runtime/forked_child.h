/* Keeps a child of fork from harming its parent's job.
 *
 * The child inherits the library's state, its shared memory and its sockets, and often exit handlers and
 * destructors that call MPI. So it lets go of the sockets, and every call that is not a query is screened.
 * One that touches only the child's own memory runs. One that cleans up succeeds without doing anything. Any
 * other is an error, which ends at most the child.
 */
#pragma once

#include <stdbool.h>

/* Call it once the process has joined its job. */
int forked_child_prepare(void);

bool is_forked_child(void);
