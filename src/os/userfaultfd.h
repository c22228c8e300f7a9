/* Has the kernel report when this process unmaps, moves or discards memory.
 *
 * The memory is registered for write protection, and no page is ever protected, so no page fault waits for
 * this process. The other mode, which is all that Linux has before 5.7 (6.10 on aarch64), would stop a thread
 * at each page that is missing, so it is not used.
 *
 * A thread that unmaps registered memory sleeps until its event has been read, perhaps with a lock of
 * malloc's or of the library's. So a thread of this file's reads them, and it takes no lock and allocates
 * nothing. Only one thread at a time may call the functions below.
 */
#pragma once

#include "os/address_space.h"

/* NULL if userfaultfd_start should work, or else why not. It starts no thread. */
const char *userfaultfd_obstacle(void);

/* False if it cannot be had. */
bool userfaultfd_start(void);

/* Ends the thread. Unregister everything first: a child that was made without libc's fork has the descriptor
 * too, and munmap would wait for it. */
void userfaultfd_stop(void);

/* The range should be a whole mapping, private and anonymous: a part would become a mapping of its own, and
 * the program's mremap of the whole would fail. False if another userfaultfd has it, among other reasons. */
bool userfaultfd_register(struct address_range pages);
void userfaultfd_unregister(struct address_range pages);

enum userfaultfd_state {
    PAGES_REGISTERED, /* they are one mapping, and the events of all changes so far can be taken */
    PAGES_CHANGING,   /* some thread is changing some registered memory, and has not reported that yet */
    PAGES_UNREGISTERED,
};

/* The kernel reports an unmapping after the fact, when another thread may have been given the same addresses
 * already. This closes that gap. The buffer must be readable, and have been registered. */
enum userfaultfd_state userfaultfd_check(struct address_range buffer);

struct userfaultfd_event {
    struct address_range pages; /* all addresses, if events have been lost */
    bool is_still_registered;   /* as after MADV_DONTNEED */
};

/* False if there are no more. Each call of the program's that has returned has left its events. */
bool userfaultfd_take_event(struct userfaultfd_event *event);
