/* The agent's part in placement: it reports the host's topology, and finds its ranks' CPUs and GPUs. */
#pragma once

#include "mpiexec/placement/binding.h"

/* Answers a FRAME_SURVEY. */
void rank_binding_answer_survey(struct reader *fields);

/* Fills a seat for each of a job's ranks here, and reports them if the user has asked. `visible_gpus` is
 * their CUDA_VISIBLE_DEVICES, or NULL. Returns NULL, or an error message from malloc. */
char *rank_binding_choose(int job_number, const struct host_job *job, const char *visible_gpus,
                          struct seat *seats);

/* Lets a rank with these variables see only its seat's GPUs. */
void rank_binding_set_gpus(struct words *environment, const struct seat *seat);

/* Whether the ranks of this host, with these, outnumber the CPUs that they have. */
bool rank_binding_is_oversubscribed(const struct seat *seats, int count);
