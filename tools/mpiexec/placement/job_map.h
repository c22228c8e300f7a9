/* Applies the mapping (mapping.h) to a job and to the cluster's hosts. Nothing here does I/O. */
#pragma once

#include "mpiexec/placement/host_mapping.h"

struct place {
    int host;
    int app;
    const char *cpus; /* that a rank file gives it, or NULL */
};

struct job_map {
    struct place *places; /* by rank */
    int size;
};

static inline bool host_awaits_topology(const struct host *host)
{
    return host->is_surveyed && host->topology.count == 0;
}

/* Puts a FRAME_SURVEY in the outbox for a host that has not had one. */
void job_map_survey_host(struct cluster *cluster, const struct job_spec *spec, int host);

/* Surveys the hosts on whose topology it depends which ranks they get. */
void job_map_survey(struct cluster *cluster, const struct job_spec *spec);

/* The slots of a list, or of the options' hosts if it is empty. */
int job_map_count_slots(const struct cluster *cluster, const struct host_list *list);

/* These take a job whose ranks have been counted. The first returns NULL if the hosts have room for them, and
 * otherwise an error message from malloc. The second needs that room, and moves the cluster's next slot on.
 */
char *job_map_check(const struct cluster *cluster, const struct job_spec *spec);
struct job_map job_map_create(struct cluster *cluster, const struct job_spec *spec);

/* A host_job for each of the cluster's hosts. */
struct host_job *job_map_split(const struct cluster *cluster, const struct job_map *map, bool is_spawned);
void job_map_free_split(const struct cluster *cluster, struct host_job *jobs);
