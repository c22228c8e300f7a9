#include "mpiexec/agent/rank_binding.h"

#include "base/list.h"
#include "mpiexec/agent/agent.h"
#include "mpiexec/agent/ranks.h"
#include "mpiexec/agent/read_topology.h"
#include "mpiexec/placement/description.h"
#include "os/cpu_limits.h"

/* The CPUs that a job's ranks are bound to, which later jobs keep off. */
struct claim {
    struct link link;
    int job;
    struct cpu_mask cpus;
};

static struct list claims;

void rank_binding_answer_survey(struct reader *fields)
{
    bool wants_gpus = get_number(fields, false, true);
    bool sets_visible = get_number(fields, false, true);
    const char *visible = get_text(fields);
    struct topology topology = read_topology(0);
    if (wants_gpus)
        read_gpus(&topology, sets_visible ? visible : getenv(GPU_VARIABLE));
    size_t start = frame_begin(agent.to_head, FRAME_TOPOLOGY, agent.host);
    put_topology(agent.to_head, &topology);
    frame_end(agent.to_head, start);
    topology_free(&topology);
}

static struct neighbors find_neighbors(void)
{
    struct neighbors neighbors = {.ranks = ranks_count()};
    FOR_EACH (struct claim, claim, &claims) {
        if (ranks_include_job(claim->job)) {
            cpu_mask_add_all(&neighbors.cpus, &claim->cpus);
        } else {
            list_remove(&claims, &claim->link);
            free(claim);
        }
    }
    return neighbors;
}

static void add_claim(int job, const struct seat *seats, int count)
{
    struct claim *claim = allocate(1, sizeof *claim);
    claim->job = job;
    for (int i = 0; i < count; i++)
        cpu_mask_add_all(&claim->cpus, &seats[i].cpus);
    list_append(&claims, &claim->link);
}

static void report(int job_number, const struct host_job *job, const struct topology *topology,
                   const struct seat *seats)
{
    for (int i = 0; i < job->count; i++) {
        char *seat = describe_seat(topology, &seats[i]);
        char *text = format_text("has %s", seat);
        size_t start = agent_begin_frame(FRAME_BOUND, job_number, job->ranks[i].rank);
        put_text(agent.to_head, text);
        frame_end(agent.to_head, start);
        free(text);
        free(seat);
    }
}

/* A sandbox may forbid it, which must not fail a job that has not asked for it. */
static bool may_bind(void)
{
    struct cpu_mask own;
    return sched_getaffinity(0, sizeof own, own.sets) == 0 && sched_setaffinity(0, sizeof own, own.sets) == 0;
}

/* Whether that is certain without the topology, which takes time to read. */
static bool stay_unbound(const struct host_job *job, bool is_plain)
{
    struct cpu_mask own;
    if (job->binding.kind == BIND_NONE)
        return binding_uses_whole_host(&job->binding) && !job->binding.is_reported;
    return is_plain && (job->count == 1 || (sched_getaffinity(0, sizeof own, own.sets) == 0 &&
                                            job->count > cpu_mask_count(&own)));
}

char *rank_binding_choose(int job_number, const struct host_job *job, const char *visible_gpus,
                          struct seat *seats)
{
    const struct binding *binding = &job->binding;
    struct neighbors neighbors = find_neighbors();
    bool is_plain = binding_is_default(binding) && !binding->is_reported && neighbors.ranks == 0;
    if (stay_unbound(job, is_plain))
        return NULL;
    struct topology topology = read_topology(is_plain ? job->count : 0);
    if (binding_has_gpus(binding))
        read_gpus(&topology, visible_gpus);
    char *problem = binding_choose(job, &topology, &neighbors, seats);
    if ((binding->kind == BIND_SHARES || binding->is_optional) && !may_bind())
        for (int i = 0; i < job->count; i++)
            seats[i].cpus = (struct cpu_mask){0};
    if (!problem && binding->is_reported)
        report(job_number, job, &topology, seats);
    add_claim(job_number, seats, job->count);
    topology_free(&topology);
    return problem;
}

/* Numbers that mpiexec gave follow the PCI bus. Those of the user keep the order that they were meant in. */
void rank_binding_set_gpus(struct words *environment, const struct seat *seat)
{
    if (!words_value(environment, GPU_VARIABLE))
        words_set(environment, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    words_set(environment, GPU_VARIABLE, seat->gpus);
}

bool rank_binding_is_oversubscribed(const struct seat *seats, int count)
{
    struct cpu_mask all = {0};
    int bound = 0;
    for (int i = 0; i < count; i++) {
        cpu_mask_add_all(&all, &seats[i].cpus);
        bound += cpu_mask_count(&seats[i].cpus) > 0;
    }
    return bound > cpu_mask_count(&all) || ranks_count() + count > cpus_available();
}
