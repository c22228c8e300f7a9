#include "mpiexec/head/first_job.h"

#include <signal.h>

#include "mpiexec/head/output_routing.h"
#include "mpiexec/placement/description.h"

enum { DEFAULT_COLUMNS = 100 };

static char *show_host(FILE *stream, const struct cluster *cluster, const struct job_spec *spec, int host,
                       const struct host_job *job)
{
    const struct options *options = cluster->options;
    const struct topology *topology = &cluster->hosts[host].topology;
    struct seat *seats = allocate(job->count, sizeof *seats);
    char *problem = binding_choose(job, topology, &(struct neighbors){0}, seats);
    char *heading = describe_host(cluster->hosts[host].name, topology, job->count);
    char *drawing = options->is_dry_run
                        ? draw_host(topology, job, seats,
                                    options->capture.columns ? options->capture.columns : DEFAULT_COLUMNS)
                        : NULL;
    fprintf(stream, "%s\n%s", heading, drawing ? drawing : "");
    for (int i = 0; i < job->count; i++) {
        char *seat = describe_seat(topology, &seats[i]);
        fprintf(stream, "  rank %d: %s", job->ranks[i].rank, seat);
        if (spec->count > 1)
            fprintf(stream, ", runs %s", spec->apps[job->ranks[i].app].words.items[0]);
        fputs("\n", stream);
        free(seat);
    }
    free(drawing);
    free(heading);
    seats_free(seats, job->count);
    return explain(problem, "cannot place the ranks on %s", cluster->hosts[host].name);
}

/* The hosts come in the order of their first ranks. */
static char *show_map(struct supervisor *supervisor, const struct job_map *map)
{
    const struct cluster *cluster = &supervisor->cluster;
    struct host_job *jobs = job_map_split(cluster, map, false);
    char *text;
    FILE *stream = text_open(&text);
    char *problem = NULL;
    for (int rank = 0; rank < map->size && !problem; rank++) {
        int host = map->places[rank].host;
        if (jobs[host].ranks[0].rank == rank)
            problem = show_host(stream, cluster, &supervisor->first_job, host, &jobs[host]);
    }
    text_close(stream);
    if (!problem)
        sink_print(&supervisor->sinks[STREAM_OUTPUT], text);
    free(text);
    job_map_free_split(cluster, jobs);
    return problem;
}

/* Shows the map, or surveys the hosts that it lacks. This trial leaves the slots as they were. */
static char *preview(struct supervisor *supervisor)
{
    struct cluster *cluster = &supervisor->cluster;
    struct job_map map = job_map_create(cluster, &supervisor->first_job);
    cluster->next_slot = 0;
    cluster->has_mapped = false;
    for (int rank = 0; rank < map.size; rank++)
        job_map_survey_host(cluster, &supervisor->first_job, map.places[rank].host);
    char *problem = cluster->open_surveys > 0 ? NULL : show_map(supervisor, &map);
    free(map.places);
    return problem;
}

static char *try_to_start(struct supervisor *supervisor)
{
    struct cluster *cluster = &supervisor->cluster;
    const struct options *options = cluster->options;
    struct job_spec *spec = &supervisor->first_job;
    if (cluster->open_surveys > 0)
        return NULL;
    char *problem = launch_count_ranks(cluster, spec);
    if (!problem && (options->displays_map || options->is_dry_run))
        problem = preview(supervisor);
    if (problem || cluster->open_surveys > 0)
        return problem;
    if (options->is_dry_run) {
        job_spec_free(spec);
        return NULL;
    }
    const struct launch *launch = supervisor_add(supervisor, spec);
    supervisor->universe_size = launch_universe_size(cluster, launch->size);
    launch_start(cluster, launch, supervisor->universe_size, NULL);
    return NULL;
}

char *first_job_start(struct supervisor *supervisor, struct job_spec *spec)
{
    supervisor->first_job = *spec;
    *spec = (struct job_spec){0};
    job_map_survey(&supervisor->cluster, &supervisor->first_job);
    return try_to_start(supervisor);
}

void first_job_resume(struct supervisor *supervisor)
{
    char *problem = try_to_start(supervisor);
    if (problem)
        supervisor_fail(supervisor, STATUS_USAGE, problem);
    else if ((problem = output_prepare(supervisor)))
        supervisor_fail(supervisor, STATUS_FAILURE, problem);
}

/* Every host has been started for the job's sake, and may lead to others. */
void first_job_lose_host(struct supervisor *supervisor, int host, const char *reason)
{
    if (first_job_is_waiting(supervisor))
        supervisor_fail(supervisor, STATUS_FAILURE,
                        format_text("%s is lost: %s", supervisor->cluster.hosts[host].name, reason));
}

bool first_job_is_waiting(struct supervisor *supervisor)
{
    if (supervisor->first_job.count > 0 && supervisor->was_interrupted && !supervisor->has_failed)
        supervisor_fail(supervisor, STATUS_SIGNAL + SIGINT,
                        format_text("was interrupted before the job started"));
    return supervisor->first_job.count > 0 && !supervisor->has_failed;
}
