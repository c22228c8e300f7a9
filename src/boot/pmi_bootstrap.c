#include "boot/pmi_bootstrap.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "boot/pmi_local_ranks.h"
#include "boot/slurm_step.h"
#include "os/ancestors.h"
#include "os/memfd.h"
#include "wire/control_protocol.h"

#define JOB_KEY "dunlin.job"
#define ADDRESS_KEY "dunlin.address"
/* Has the offset of a part, since a value takes no more than a network address. */
#define FABRIC_KEY "dunlin.fabric%zu"
#define CLAIM_VARIABLE "DUNLIN_BOOT_CLAIM"

enum { CLAIM_LIMIT = 200 };

_Static_assert(2 * PACKED_ADDRESS_LIMIT < PMI_TEXT_LIMIT, "an address fits one value");

static const struct pmi *pmi;
static bool ignores_deaths;
static bool is_exiting;
static pid_t finished_process; /* a child of fork inherits the exit handler, but is not the task */

/* The claim identifies this task. A program that it runs has the same claim, but a task that it launches has
 * another. */
static void name_claim(char claim[CLAIM_LIMIT])
{
    static const char *const variables[] = {"PMI_FD",       "PMI_RANK",      "PMIX_RANK",
                                            "SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE"};
    snprintf(claim, CLAIM_LIMIT, "dunlin-task:");
    for (size_t index = 0; index < LENGTH_OF(variables); index++) {
        const char *value = getenv(variables[index]);
        size_t length = strlen(claim);
        snprintf(claim + length, CLAIM_LIMIT - length, "%s:", value ? value : "");
    }
}

/* Descendants inherit the task's variables, and must not take themselves for the task. The claim goes into
 * the environment, and also into the name of a mapping, since Python passes on an environment that it copied
 * at its start. If both fail, such a program is refused with an explanation. */
static void claim_task(const char *claim)
{
    setenv(CLAIM_VARIABLE, claim, true);
    int memory = memfd_open(claim);
    if (memory >= 0) {
        (void)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, memory, 0);
        close(memory);
    }
}

static bool task_is_claimed(const char *claim)
{
    static char path[PATH_MAX];
    const char *inherited = getenv(CLAIM_VARIABLE);
    return (inherited && strcmp(inherited, claim) == 0) || ancestors_find_mapping(claim, path);
}

/* mpiexec's own PMI socket is only for other MPIs: Dunlin uses the control socket, or is a job of its own. */
static int pmi_descriptor(void)
{
    int descriptor = pmi_variable("PMI_FD");
    return descriptor == CONTROL_PMI_DESCRIPTOR && getenv(CONTROL_VARIABLE) ? -1 : descriptor;
}

/* Hydra or Open MPI's launcher may have been started in a step, and their ranks inherit Slurm's variables. */
static bool is_offered_by_slurm(bool has_pmi1)
{
    const char *name = getenv(has_pmi1 ? "PMI_JOBID" : "PMIX_NAMESPACE");
    if (!name || getenv("MPI_LOCALNRANKS") || getenv("OMPI_COMM_WORLD_SIZE"))
        return false;
    return has_pmi1 ? slurm_is_step(name) : strncmp(name, "slurm.", strlen("slurm.")) == 0;
}

/* If this is one of several tasks that cannot find each other, the reason and the cure. Otherwise NULL. */
static const char *find_obstacle(void)
{
    if (pmi_descriptor() >= 0 && pmi_variable("PMI_SIZE") > 1)
        return "the launcher's descriptor PMI_FD was closed on the way; have the wrapper or container that "
               "runs this program keep it open";
    if (getenv("PMI_PORT"))
        return "the launcher offers PMI on a port only; leave out -pmi-port, or use Dunlin's mpiexec";
    if (getenv(CONTROL_VARIABLE))
        return NULL;
    if (pmi_variable("SLURM_STEP_NUM_TASKS") > 1 && !slurm_is_run_by_hand(false))
        return "srun gave them no way to find each other; use srun --mpi=pmi2, srun --mpi=pmix, or Dunlin's "
               "mpiexec";
    if (pmi_variable("PMI_SIZE") > 1 || pmi_variable("OMPI_COMM_WORLD_SIZE") > 1)
        return "the launcher offers neither PMI_FD nor PMIx; use Dunlin's mpiexec";
    return NULL;
}

/* The random values that rank 0 generates for the whole job. */
struct job_secrets {
    struct job_id id;
    struct host_secret secret;
};

static int publish_secrets(struct job_secrets *secrets)
{
    if (TEMP_FAILURE_RETRY(getrandom(secrets, sizeof *secrets, 0)) != sizeof *secrets)
        return fail(MPI_ERR_OTHER, "cannot draw a name for the job: %s", strerror(errno));
    return pmi_put_bytes(pmi, JOB_KEY, secrets, sizeof *secrets);
}

static int find_other_ranks(int size)
{
    struct job_secrets secrets = {0};
    int error = boot.rank == 0 ? publish_secrets(&secrets) : MPI_SUCCESS;
    if (!error)
        error = pmi->fence();
    if (!error)
        error = pmi_get_bytes(pmi, 0, JOB_KEY, &secrets, &(size_t){sizeof secrets});
    if (error)
        return error;
    boot.job = job_intern(secrets.id, size);
    if (!boot.job)
        return fail_no_memory("the job");
    error = pmi_find_local_ranks(pmi, &secrets.secret, ignores_deaths);
    return error ? error : boot_find_local_ranks();
}

/* The client is closed only at exit, since neither protocol can be reopened for a later session. */
static void close_at_exit(void)
{
    is_exiting = true;
    if (finished_process == getpid())
        pmi->close();
}

static int join(const struct pmi *launcher)
{
    struct pmi_task task = {0};
    int error = launcher->open(&task);
    if (error)
        return error;
    pmi = launcher;
    ignores_deaths = task.outlives_others && task.size > 1;
    if (task.rank < 0 || task.rank >= task.size)
        return fail(MPI_ERR_OTHER, "the launcher calls this process rank %d of %d", task.rank, task.size);
    if (atexit(close_at_exit) != 0)
        return fail_no_memory("an exit handler");
    boot.rank = task.rank;
    boot.app_number = (int)maximum(task.app_number, 0);
    boot.universe_size = (int)maximum(task.universe_size, task.size);
    return find_other_ranks(task.size);
}

int pmi_bootstrap_start(bool *is_joined)
{
    struct stat status;
    int descriptor = pmi_descriptor();
    bool has_pmi1 = descriptor >= 0 && fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode);
    bool has_pmix = getenv("PMIX_NAMESPACE") && getenv("PMIX_RANK");
    const char *obstacle = has_pmi1 || has_pmix ? NULL : find_obstacle();
    if (!has_pmi1 && !has_pmix && !obstacle)
        return MPI_SUCCESS;

    if (!obstacle && is_offered_by_slurm(has_pmi1) && slurm_is_run_by_hand(true))
        return MPI_SUCCESS;

    /* A task closes PMI_FD on exec, so one that is open is this process's own. */
    char claim[CLAIM_LIMIT];
    name_claim(claim);
    if (!has_pmi1 && task_is_claimed(claim))
        return MPI_SUCCESS;
    if (obstacle)
        return fail(MPI_ERR_OTHER, "this program was started as one of several tasks, but %s", obstacle);
    *is_joined = true;
    claim_task(claim);
    return join(has_pmi1 ? &pmi1_client : &pmix_client);
}

bool pmi_bootstrap_ignores_deaths(void)
{
    return ignores_deaths;
}

/* A program may finalize in an exit handler or a destructor that runs after ours. */
void pmi_bootstrap_set_finished(bool is_finished)
{
    finished_process = is_finished ? getpid() : 0;
    if (is_exiting)
        close_at_exit();
}

void pmi_bootstrap_abort(int code)
{
    if (pmi)
        pmi->abort(code);
}

int pmi_bootstrap_publish_address(const struct packed_address *address, struct reader fabric_address)
{
    int error = pmi_put_bytes(pmi, ADDRESS_KEY, address->bytes, address->length);
    for (size_t offset = 0; !error && offset < fabric_address.left; offset += PACKED_ADDRESS_LIMIT) {
        char key[sizeof FABRIC_KEY + 20];
        snprintf(key, sizeof key, FABRIC_KEY, offset);
        error = pmi_put_bytes(pmi, key, fabric_address.next + offset,
                              minimum((int64_t)(fabric_address.left - offset), PACKED_ADDRESS_LIMIT));
    }
    return error ? error : pmi->fence();
}

int pmi_bootstrap_look_up_fabric_address(int rank, size_t length, struct writer *address)
{
    int error = MPI_SUCCESS;
    for (size_t offset = 0; !error && offset < length; offset += PACKED_ADDRESS_LIMIT) {
        char key[sizeof FABRIC_KEY + 20];
        uint8_t part[PACKED_ADDRESS_LIMIT];
        size_t part_length = sizeof part;
        snprintf(key, sizeof key, FABRIC_KEY, offset);
        error = pmi_get_bytes(pmi, rank, key, part, &part_length);
        put_raw(address, part, error ? 0 : part_length);
    }
    return error;
}

int pmi_bootstrap_look_up_address(int rank)
{
    struct packed_address address = {0};
    size_t length = sizeof address.bytes;
    int error = pmi_get_bytes(pmi, rank, ADDRESS_KEY, address.bytes, &length);
    address.length = (uint32_t)length;
    return error ? error : job_set_address((struct process){boot.job, rank}, &address);
}
