/* Revalidates this host's cache of directory entries.
 *
 * An NFS client remembers for up to a minute which file a name stood for, or that it stood for none. After
 * another host has created, deleted or renamed a file, `open` would fail, or open the wrong one.
 *
 * A bad path is no failure here: the call that then uses it finds the cause.
 */
#pragma once

#include "os/compiler.h"

/* Covers every folder on the path, and the targets of symbolic links. Fails like a system call, for lack of
 * memory. */
int name_cache_refresh(const char *path);

/* For a file that another host has created, and that is still missing after name_cache_refresh. True if the
 * server has it. */
bool name_cache_force_lookup(const char *path);
