/* Host files, as the user or a rank that spawns names them. */
#pragma once

#include "mpiexec/allocation/hostlist.h"

/* What a host gets that is named once, with no number of slots. */
struct default_slots {
    enum slot_unit unit;
    int count; /* for SLOTS_COUNTED */
};

#define OPEN_MPI_DEFAULT_SLOTS ((struct default_slots){SLOT_PER_CORE, 1})

/* Adds the file's hosts. Returns NULL, or an error message from malloc that names the file. */
char *host_file_read(struct host_list *list, const char *path);

/* Gives slots to the hosts that have none. One that `granted` has too gets as many as it has there. */
void host_file_fill_slots(struct host_list *list, struct default_slots slots,
                          const struct host_list *granted);

/* Leaves one entry for each host, with the slots of all its lines. */
void host_file_group(struct host_list *list);

/* Gives each host of the list the user and the port that it has in the file. */
void host_file_copy_logins(struct host_list *list, const struct host_list *file);
