#include "cluster.h"

#include "boot/control.h"
#include "text.h"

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
                                             NULL};

static bool uses_srun(const struct options *options)
{
    return options->remote_shell.count == 0;
}

static void put_agent_command(struct writer *outbox, const struct options *options, const char *name)
{
    struct words words = {0};
    char *argument = format_text(AGENT_OPTION "=%d", CONTROL_VERSION);
    if (uses_srun(options)) {
        split_line(
            "srun --nodes=1 --ntasks=1 --ntasks-per-node=1 --overlap --whole --cpu-bind=none --mpi=none "
            "--unbuffered --input=all --export=ALL --quiet",
            &words);
        words_take(&words, format_text("--nodelist=%s", name));
        words_add(&words, options->own_program);
        words_add(&words, argument);
    } else {
        char *program = quote_word(options->own_program);
        for (int i = 0; i < options->remote_shell.count; i++)
            words_add(&words, options->remote_shell.items[i]);
        words_add(&words, name);
        words_take(&words, format_text("exec %s %s", program, argument));
        free(program);
    }
    put_words(outbox, &words);
    words_free(&words);
    free(argument);
}

/* An agent from a fork or from srun has the environment already. */
static void send_setup(struct cluster *cluster, int host)
{
    const struct options *options = cluster->options;
    struct writer *outbox = &cluster->outbox;
    struct words environment = {0};
    if (host != LOCAL_HOST && !uses_srun(options))
        environment = environment_without(host_variables);
    struct capture capture = options->capture;
    capture.inherits_input &= host == LOCAL_HOST;
    size_t start = frame_begin(outbox, FRAME_SETUP, host);
    put_number(outbox, options->pulse_interval);
    put_words(outbox, &environment);
    put_capture(outbox, &capture);
    put_binding(outbox, &options->binding);
    frame_end(outbox, start);
    words_free(&environment);
}

static int add_host(struct cluster *cluster, const char *name, int parent)
{
    cluster->hosts = grow(cluster->hosts, cluster->count, sizeof *cluster->hosts);
    cluster->hosts[cluster->count] = (struct host){.name = copy_unless_empty(name), .parent = parent};
    return cluster->count++;
}

void cluster_open(struct cluster *cluster, const struct options *options)
{
    *cluster = (struct cluster){.options = options};
    add_host(cluster, options->own_name, HEAD);
    send_setup(cluster, add_host(cluster, options->own_name, HEAD));
}

void cluster_close(struct cluster *cluster)
{
    for (int host = 0; host < cluster->count; host++)
        free(cluster->hosts[host].name);
    free(cluster->hosts);
    free(cluster->outbox.bytes);
}

/* Slurm has a tree of its own, and does not expect a step to start others. */
static int choose_parent(const struct cluster *cluster)
{
    int generation = (cluster->count - FIRST_REMOTE_HOST) / cluster->options->fanout;
    int parent = FIRST_REMOTE_HOST + generation - 1;
    return generation == 0 || uses_srun(cluster->options) || cluster->hosts[parent].is_lost ? HEAD : parent;
}

static int open_host(struct cluster *cluster, const char *name)
{
    int parent = choose_parent(cluster);
    int host = add_host(cluster, name, parent);
    size_t start = frame_begin(&cluster->outbox, FRAME_OPEN, parent);
    put_number(&cluster->outbox, host);
    put_number(&cluster->outbox, uses_srun(cluster->options));
    put_agent_command(&cluster->outbox, cluster->options, name);
    frame_end(&cluster->outbox, start);
    send_setup(cluster, host);
    return host;
}

static bool is_own_name(const char *own, const char *name)
{
    size_t length = strlen(name);
    return (strncasecmp(own, name, length) == 0 && (!own[length] || own[length] == '.')) ||
           strcmp(name, "localhost") == 0 || strcmp(name, "127.0.0.1") == 0 || strcmp(name, "::1") == 0;
}

static int find_host(struct cluster *cluster, const char *name)
{
    if (is_own_name(cluster->options->own_name, name))
        return LOCAL_HOST;
    for (int host = FIRST_REMOTE_HOST; host < cluster->count; host++)
        if (!cluster->hosts[host].is_lost && strcasecmp(cluster->hosts[host].name, name) == 0)
            return host;
    return open_host(cluster, name);
}

static int slots_of(const struct options *options, const struct host_list *list, int index)
{
    if (!options->ranks_per_host)
        return list->entries[index].slots;
    return list->entries[index].is_repeat ? 0 : options->ranks_per_host;
}

int cluster_count_slots(const struct cluster *cluster, const struct host_list *list)
{
    list = list->count > 0 ? list : &cluster->options->hosts;
    int64_t slots = list->count > 0 ? 0 : maximum(cluster->options->ranks_per_host, 1);
    for (int index = 0; index < list->count; index++)
        slots += slots_of(cluster->options, list, index);
    return (int)minimum(slots, RANK_LIMIT);
}

static int turn_length(const struct options *options, const struct host_list *list, int index)
{
    return options->deals_by_host ? !list->entries[index].is_repeat : slots_of(options, list, index);
}

/* Later jobs go on where the earlier ones stopped. */
static int64_t take_slots(struct cluster *cluster, int count)
{
    const struct options *options = cluster->options;
    int64_t round = 0;
    for (int index = 0; index < options->hosts.count; index++)
        round += turn_length(options, &options->hosts, index);
    int64_t first = cluster->next_slot;
    cluster->next_slot = (first + count) % maximum(round, 1);
    return first;
}

void cluster_place(struct cluster *cluster, const struct host_list *list, int count, int *hosts)
{
    const struct options *options = cluster->options;
    int64_t to_skip = 0;
    if (list->count == 0) {
        list = &options->hosts;
        to_skip = take_slots(cluster, count);
    }
    int placed = 0;
    while (list->count == 0 && placed < count)
        hosts[placed++] = LOCAL_HOST;
    for (int index = 0; placed < count; index = (index + 1) % list->count) {
        int64_t turn = turn_length(options, list, index);
        int64_t taken = minimum(turn - to_skip, count - placed);
        to_skip = maximum(to_skip - turn, 0);
        int host = taken > 0 ? find_host(cluster, list->entries[index].name) : HEAD;
        while (taken-- > 0)
            hosts[placed++] = host;
    }
}
