/* Makes the bootstrap records (wire/control_protocol.h) by which MPI programs join their job. A rank gets one
 * as it starts, and another for each further program that it runs. */
#pragma once

#include "mpiexec/common/support.h"
#include "os/shared_descriptors.h"
#include "wire/names.h"

/* The head's description of a job for one of its commands. That command's ranks share it. */
struct description;

/* What a rank's records have in common. */
struct bootstrap {
    struct description *description;
    int rank;
    bool is_oversubscribed;
    int wakeup_fd_count;
};

struct description *description_create(struct reader bytes);
void description_retain(struct description *description);

/* Takes NULL too. */
void description_release(struct description *description);

/* Makes it describe the world of the ranks' next program. */
void description_set_id(struct description *description, struct job_id id);

/* Call it once a round of records has been sent, so that a description holds no descriptor for long. */
void description_close_file(struct description *description);

/* False with errno set on failure. */
bool bootstrap_send_record(const struct bootstrap *bootstrap, const struct host_share *share, int socket);
