#include "mpiexec/placement/host_mapping.h"

#include "base/assert.h"
#include "base/settings.h"
#include "mpiexec/common/text.h"

enum { FIRST_REMOTE_HOST = LOCAL_HOST + 1 };

/* These describe a host or a login, so other hosts keep their own. */
static const char *const host_variables[] = {"HOSTNAME=",
                                             "HOST=",
                                             "DISPLAY=",
                                             "XAUTHORITY=",
                                             "SSH_",
                                             "XDG_RUNTIME_DIR=",
                                             "XDG_SESSION_",
                                             "KRB5CCNAME=",
                                             "DBUS_SESSION_BUS_ADDRESS=",
                                             "PBS_NODEFILE=",
                                             "PE_HOSTFILE=",
                                             "K_MPI_JOB_ROLE=",
                                             "NVIDIA_VISIBLE_DEVICES=",
                                             "NVIDIA_DRIVER_CAPABILITIES=",
                                             NULL};

/* A scheduler may give these another value on each host. */
static const char *const granted_variables[] = {
    "TMPDIR=", "TMP=", "CUDA_VISIBLE_DEVICES=", "ROCR_VISIBLE_DEVICES=", "HIP_VISIBLE_DEVICES=",
};

static void put_ssh_command(struct writer *outbox, const struct options *options,
                            const struct host_entry *host)
{
    struct words words = {0};
    char *program = quote_word(options->own_program);
    for (int i = 0; i < options->remote_shell.count; i++)
        words_add(&words, options->remote_shell.items[i]);
    if (host->user) {
        words_add(&words, "-l");
        words_add(&words, host->user);
    }
    if (host->port) {
        words_add(&words, "-p");
        words_take(&words, format_text("%d", host->port));
    }
    words_add(&words, host->name);
    words_take(&words, format_text("exec %s " AGENT_OPTION "=%d", program, AGENT_VERSION));
    put_number(outbox, LAUNCHER_SSH);
    put_text(outbox, NULL);
    put_words(outbox, &words);
    words_free(&words);
    free(program);
}

/* A host outside the allocation forms a group of its own, so that the launcher's refusal names it. */
static void put_scheduler_command(struct writer *outbox, const struct options *options,
                                  const struct host_entry *host, bool is_allocated)
{
    const struct scheduler *scheduler = options->allocation.scheduler;
    struct words words = {0};
    words_add(&words, options->allocation.launcher);
    for (int i = 0; i < options->launcher_arguments.count; i++)
        words_add(&words, options->launcher_arguments.items[i]);
    if (scheduler->add_arguments)
        scheduler->add_arguments(&words, host);
    words_add(&words, options->own_program);
    words_take(&words, format_text(AGENT_OPTION "=%d", AGENT_VERSION));
    char *label = is_allocated ? format_text(":%d", host->scheduler_index) : format_text("%s", host->name);
    put_number(outbox, scheduler->group_launcher ? LAUNCHER_GROUP : LAUNCHER_CALL_BACK);
    put_text(outbox, scheduler->group_launcher ? label : scheduler->secret_variable);
    put_words(outbox, &words);
    free(label);
    words_free(&words);
}

static bool is_schedulers_variable(const struct scheduler *scheduler, const char *assignment)
{
    for (size_t i = 0; i < LENGTH_OF(granted_variables); i++)
        if (starts_with(assignment, granted_variables[i]))
            return true;
    return starts_with(assignment, scheduler->variable_prefix);
}

/* An agent from a fork or from srun has the environment already. The scheduler is NULL for ssh. */
static void put_environment(struct cluster *cluster, int host, const struct scheduler *scheduler)
{
    const struct allocation *allocation = &cluster->options->allocation;
    struct writer *outbox = &cluster->outbox;
    struct words all = {0};
    struct words overrides = {0};
    struct words defaults = {0};
    if (host != LOCAL_HOST && !(scheduler && scheduler->provides_environment))
        all = environment_without(host_variables);
    for (int i = 0; i < all.count; i++)
        words_add(scheduler && is_schedulers_variable(scheduler, all.items[i]) ? &defaults : &overrides,
                  all.items[i]);
    if (allocation->scheduler && allocation->scheduler->add_variables)
        allocation->scheduler->add_variables(&overrides, allocation,
                                             host_list_find(&allocation->hosts, cluster->hosts[host].name));
    put_words(outbox, &overrides);
    put_words(outbox, &defaults);
    words_free(&all);
    words_free(&overrides);
    words_free(&defaults);
}

static void send_setup(struct cluster *cluster, int host, const struct scheduler *scheduler)
{
    const struct options *options = cluster->options;
    struct writer *outbox = &cluster->outbox;
    struct capture capture = options->capture;
    capture.inherits_input &= host == LOCAL_HOST;
    size_t start = frame_begin(outbox, FRAME_SETUP, host);
    put_number(outbox, options->heartbeat_interval);
    put_number(outbox, (int32_t)settings.link_timeout);
    put_text(outbox, settings.interfaces);
    put_text(outbox, settings.tcp_interfaces);
    put_text(outbox, settings.ports);
    put_environment(cluster, host, scheduler);
    put_capture(outbox, &capture);
    put_number(outbox, options->signals.keeps_detached);
    frame_end(outbox, start);
}

static int add_host(struct cluster *cluster, const char *name, int parent)
{
    cluster->hosts = grow(cluster->hosts, cluster->count, sizeof *cluster->hosts);
    cluster->hosts[cluster->count] = (struct host){.name = copy_unless_empty(name), .parent = parent};
    return cluster->count++;
}

void cluster_open(struct cluster *cluster, const struct options *options)
{
    *cluster = (struct cluster){.options = options,
                                .own_entry = host_list_find(&options->allocation.hosts, options->own_name)};
    add_host(cluster, options->own_name, HEAD);
    send_setup(cluster, add_host(cluster, options->own_name, HEAD), NULL);
}

void cluster_close(struct cluster *cluster)
{
    for (int host = 0; host < cluster->count; host++) {
        free(cluster->hosts[host].name);
        topology_free(&cluster->hosts[host].topology);
    }
    free(cluster->hosts);
    free(cluster->outbox.bytes);
}

void cluster_broadcast(struct cluster *cluster, enum frame_kind kind)
{
    for (int host = LOCAL_HOST; host < cluster->count; host++)
        frame_end(&cluster->outbox, frame_begin(&cluster->outbox, kind, host));
}

static int choose_parent(const struct cluster *cluster)
{
    int generation = (cluster->count - FIRST_REMOTE_HOST) / cluster->options->fanout;
    int parent = FIRST_REMOTE_HOST + generation - 1;
    return generation == 0 || cluster->hosts[parent].is_lost ? HEAD : parent;
}

/* Only the head runs a scheduler's command: those of PBS and Grid Engine read files that other hosts lack,
 * and Slurm and Flux have trees of their own. */
static int open_host(struct cluster *cluster, const struct host_entry *entry, bool is_allocated)
{
    const struct options *options = cluster->options;
    const struct scheduler *scheduler = options->allocation.scheduler;
    if (!options->allocation.launcher || !(is_allocated || scheduler->takes_any_host))
        scheduler = NULL;
    int parent = scheduler ? HEAD : choose_parent(cluster);
    int host = add_host(cluster, entry->name, parent);
    ASSERT(parent < host);
    size_t start = frame_begin(&cluster->outbox, FRAME_OPEN, parent);
    put_number(&cluster->outbox, host);
    put_text(&cluster->outbox, entry->name);
    put_number(&cluster->outbox, options->start_timeout);
    if (scheduler)
        put_scheduler_command(&cluster->outbox, options, entry, is_allocated);
    else
        put_ssh_command(&cluster->outbox, options, entry);
    frame_end(&cluster->outbox, start);
    send_setup(cluster, host, scheduler);
    return host;
}

static bool is_own_name(const char *own, const char *name)
{
    size_t length = strlen(name);
    return (strncasecmp(own, name, length) == 0 && (!own[length] || own[length] == '.')) ||
           strcmp(name, "localhost") == 0 || strcmp(name, "127.0.0.1") == 0 || strcmp(name, "::1") == 0;
}

static bool is_own_host(const struct cluster *cluster, const char *name, const struct host_entry *allocated)
{
    return is_own_name(cluster->options->own_name, name) || (allocated && allocated == cluster->own_entry);
}

/* A host of the allocation is known by the scheduler's name for it. NULL for another host. */
static const struct host_entry *find_allocated(const struct cluster *cluster, const char *name)
{
    const struct allocation *allocation = &cluster->options->allocation;
    const struct host_entry *allocated = host_list_find(&allocation->hosts, name);
    return allocation->confined_host && is_own_host(cluster, name, allocated) ? allocation->confined_host
                                                                              : allocated;
}

bool cluster_is_own_host(const struct cluster *cluster, const struct host_entry *named)
{
    return is_own_host(cluster, named->name, find_allocated(cluster, named->name));
}

int cluster_find_host(const struct cluster *cluster, const struct host_entry *named)
{
    const struct allocation *allocation = &cluster->options->allocation;
    const struct host_entry *allocated = find_allocated(cluster, named->name);
    if (is_own_host(cluster, named->name, allocated) && !(allocation->confined_host && allocation->launcher))
        return LOCAL_HOST;
    const struct host_entry *entry = allocated ? allocated : named;
    for (int host = FIRST_REMOTE_HOST; host < cluster->count; host++)
        if (!cluster->hosts[host].is_lost && strcasecmp(cluster->hosts[host].name, entry->name) == 0)
            return host;
    return HEAD;
}

int cluster_use_host(struct cluster *cluster, const struct host_entry *named)
{
    int host = cluster_find_host(cluster, named);
    if (host != HEAD)
        return host;
    const struct host_entry *allocated = find_allocated(cluster, named->name);
    struct host_entry login = allocated ? *allocated : *named;
    login.user = named->user;
    login.port = named->port;
    return open_host(cluster, &login, allocated);
}
