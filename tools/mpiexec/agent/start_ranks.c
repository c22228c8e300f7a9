#include "mpiexec/agent/start_ranks.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mpiexec/agent/agent.h"
#include "mpiexec/agent/elf_dependencies.h"
#include "mpiexec/agent/rank_binding.h"
#include "mpiexec/agent/ranks.h"
#include "mpiexec/agent/singletons.h"
#include "mpiexec/agent/standard_streams.h"
#include "mpiexec/allocation/slurm.h"
#include "mpiexec/common/process.h"
#include "mpiexec/link/process_state.h"
#include "os/shared_descriptors.h"
#include "os/start_failure.h"
#include "wire/control_protocol.h"
#include "wire/names.h"

enum { STATUS_NOT_RUNNABLE = 126, STATUS_NOT_FOUND = 127 };
enum { LEAST_DESCRIPTORS_PER_RANK = 2, DESCRIPTORS_PER_RANK = 4, SPARE_DESCRIPTORS = 200 };

enum { RANK, SIZE, LOCAL_RANK, LOCAL_SIZE, QUANTITIES };

static const struct {
    const char *name;
    int quantity;
} rank_variables[] = {
    {CONTROL_VARIABLE, SIZE},
    {"PMI_RANK", RANK},
    {"PMI_SIZE", SIZE},
    {"MPI_LOCALRANKID", LOCAL_RANK},
    {"MPI_LOCALNRANKS", LOCAL_SIZE},
    {"OMPI_COMM_WORLD_RANK", RANK},
    {"OMPI_COMM_WORLD_SIZE", SIZE},
    {"OMPI_COMM_WORLD_LOCAL_RANK", LOCAL_RANK},
    {"OMPI_COMM_WORLD_LOCAL_SIZE", LOCAL_SIZE},
};

/* These lead to the launcher that started mpiexec, which may be another mpiexec. Ranks must not inherit them.
 */
static const char *const launcher_variables[] = {"PMI_", "PMIX_", (CONTROL_GUARD_VARIABLE "=" CONTROL_GUARD),
                                                 NULL};

struct command {
    struct reader description;
    struct description *shared_description;
    const char *launch_folder; /* the working directory of mpiexec */
    const char *folder;
    const char *path;
    const char *abi;
    struct words words;
    struct words assignments; /* the user's */
    struct words environment;
    char *program;     /* NULL until its first rank here starts */
    bool loads_dunlin; /* for certain, so it needs no PMI */
    bool takes_gpus;   /* from its ranks' seats */
    bool is_guarded;   /* against running as a singleton of another MPI (singletons.h) */
};

struct start {
    int job;
    int quantities[QUANTITIES];
    struct command *commands;
    int command_count;
    int *ranks; /* by local rank */
    struct host_share share;
    struct host_job here;
    struct seat *seats; /* by local rank */
    bool is_oversubscribed;
    bool has_descriptors_for_pmi;
    char *problem;
    int status;
};

static bool refuse(struct start *start, int status, char *problem)
{
    start->status = status;
    start->problem = problem;
    return false;
}

static bool refuse_for_errno(struct start *start, const char *action)
{
    const char *advice = errno == EMFILE || errno == ETOOMANYREFS ? "; raise `ulimit -Hn`" : "";
    return refuse(start, STATUS_FAILURE, format_text("cannot %s: %s%s", action, strerror(errno), advice));
}

/* Gives "." for the working directory, which is usable even if its path is not accessible. */
static const char *relative_if_current(const char *folder)
{
    char here[PATH_MAX];
    return getcwd(here, sizeof here) && strcmp(here, folder) == 0 ? "." : folder;
}

/* A variable that mpiexec withholds from the program keeps the value that it has on this host. */
static struct words inherited_environment(const struct words *withheld)
{
    struct words all = environment_without(launcher_variables);
    struct words inherited = {0};
    for (int i = 0; i < all.count; i++) {
        const char *assignment = all.items[i];
        bool is_withheld = words_value(withheld, assignment);
        const char *value = is_withheld ? words_value(&agent.own_environment, assignment) : NULL;
        if (!is_withheld)
            words_add(&inherited, assignment);
        else if (value)
            words_take(&inherited, format_text("%.*s=%s", (int)strcspn(assignment, "="), assignment, value));
    }
    words_free(&all);
    return inherited;
}

static void read_command(struct reader *fields, struct command *command)
{
    command->description = get_bytes(fields);
    command->launch_folder = get_text(fields);
    command->folder = get_text(fields);
    command->path = get_text(fields);
    command->abi = get_text(fields);
    command->words = get_words(fields);
    fields->failed |= command->words.count == 0;
    command->assignments = get_words(fields);
    struct words withheld = get_words(fields);
    command->environment = inherited_environment(&withheld);
    words_free(&withheld);
    words_assign_all(&command->environment, &command->assignments);
    command->shared_description = description_create(command->description);
}

static void free_command(struct command *command)
{
    words_free(&command->words);
    words_free(&command->assignments);
    words_free(&command->environment);
    free(command->program);
    description_close_file(command->shared_description);
    description_release(command->shared_description);
}

/* Keeps the first executable file, or else the first that exists, so that exec reports why it cannot run. */
static bool try_folder(struct command *command, const char *folder, size_t length)
{
    const char *name = command->words.items[0];
    const char *base = folder[0] == '/' ? ""
                       : strcmp(command->launch_folder, command->folder)
                           ? command->launch_folder
                           : relative_if_current(command->launch_folder);
    char *file = format_text("%s%s%.*s/%s", base, *base ? "/" : "", (int)length, folder, name);
    struct stat status;
    bool exists = stat(file, &status) == 0 && !S_ISDIR(status.st_mode);
    bool is_runnable = exists && access(file, X_OK) == 0;
    if (is_runnable || (exists && !command->program)) {
        free(command->program);
        command->program = file;
    } else {
        free(file);
    }
    return is_runnable;
}

static bool try_folders(struct command *command, const char *folders)
{
    while (folders && *folders) {
        size_t length = strcspn(folders, ":");
        if (try_folder(command, folders, length))
            return true;
        folders += length + (folders[length] == ':');
    }
    return false;
}

static void find_program(struct command *command)
{
    const char *name = command->words.items[0];
    const char *path = words_value(&command->environment, "PATH");
    bool is_in_launch_folder = strcmp(command->launch_folder, command->folder) == 0;
    if (name[0] == '/') {
        command->program = copy_unless_empty(name);
        return;
    }
    if (try_folders(command, command->path))
        return;
    if (!strchr(name, '/') && try_folders(command, path ? path : "/usr/local/bin:/usr/bin:/bin"))
        return;
    if (is_in_launch_folder || !try_folder(command, command->folder, strlen(command->folder)))
        try_folder(command, ".", 1);
    /* Interpreters find their own files through argv[0], so it must be valid in the rank's folder. */
    if (!is_in_launch_folder && command->program) {
        free(command->words.items[0]);
        command->words.items[0] = copy_unless_empty(command->program);
    }
}

/* A description starts with the job's id. */
static void set_guard(struct command *command)
{
    struct job_id id = {0};
    struct reader description = command->description;
    char guard[CONTROL_GUARD_SIZE];
    get_raw(&description, &id, sizeof id);
    control_name_guard(guard, &id);
    words_set(&command->environment, CONTROL_GUARD_VARIABLE, guard);
}

static bool prepare_command(struct start *start, struct command *command)
{
    char *inside = format_text("%s/.", relative_if_current(command->folder));
    int cause = access(inside, X_OK) == 0 ? 0 : errno;
    free(inside);
    if (cause)
        return refuse(start, STATUS_FAILURE,
                      format_text("cannot enter %s: %s", command->folder, strerror(cause)));
    find_program(command);
    if (!command->program)
        return refuse(start, STATUS_NOT_FOUND,
                      format_text("there is no program %s", command->words.items[0]));
    struct invocation invocation = {command->program, &command->words, command->folder, command->abi};
    char *problem = load_dunlin_for(&invocation, &command->environment, &command->loads_dunlin);
    command->is_guarded =
        !command->loads_dunlin && start->quantities[SIZE] > 1 &&
        !control_allows_singletons(words_value(&command->environment, CONTROL_SINGLETONS_SETTING));
    if (!problem && command->is_guarded)
        problem = singletons_check_command(&command->words);
    if (problem)
        return refuse(start, STATUS_NOT_RUNNABLE, problem);
    if (!command->loads_dunlin)
        words_take(&command->environment, format_text("PMI_FD=%d", CONTROL_PMI_DESCRIPTOR));
    if (command->is_guarded)
        set_guard(command);
    return true;
}

static void set_rank_variables(const struct start *start, struct command *command)
{
    for (size_t i = 0; i < LENGTH_OF(rank_variables); i++) {
        char value[16];
        snprintf(value, sizeof value, "%d", start->quantities[rank_variables[i].quantity]);
        words_set(&command->environment, rank_variables[i].name, value);
    }
    struct slurm_task task = {start->quantities[LOCAL_RANK], ranks_count(), start->ranks,
                              start->quantities[LOCAL_SIZE]};
    slurm_set_task_variables(&command->environment, &command->assignments, &task);
}

static pid_t run_program(struct start *start, struct command *command, int control, int pmi)
{
    const struct seat *seat = &start->seats[start->quantities[LOCAL_RANK]];
    set_rank_variables(start, command);
    if (command->takes_gpus)
        rank_binding_set_gpus(&command->environment, seat);
    singletons_set_variables(&command->environment, &command->words, control, command->is_guarded);
    struct process_spec spec = {.program = command->program,
                                .words = command->words.items,
                                .environment = command->environment.items,
                                .folder = relative_if_current(command->folder),
                                .control = control,
                                .pmi = pmi,
                                .cpus = cpu_mask_count(&seat->cpus) > 0 ? &seat->cpus : NULL,
                                .has_own_group = true,
                                .dies_with_parent = true};
    pid_t pid = -1;
    if (!streams_connect(start->job, start->quantities[RANK], start->quantities[SIZE], spec.streams))
        refuse_for_errno(start, "connect its output");
    else if ((pid = process_start(&spec)) < 0)
        refuse(start, errno == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_RUNNABLE,
               format_text("cannot run %s: %s", command->words.items[0], describe_failure_to_start(errno)));
    streams_close_ends(spec.streams, pid);
    return pid;
}

static void close_sockets(int control, int pmi)
{
    close(control);
    if (pmi >= 0)
        close(pmi);
}

static bool start_rank(struct start *start, struct command *command)
{
    if (start->problem || (!command->program && !prepare_command(start, command)))
        return false;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return refuse_for_errno(start, "make its socket");
    process_state_prepare(ends[0]);
    struct bootstrap bootstrap = {command->shared_description, start->quantities[RANK],
                                  start->is_oversubscribed, start->share.wakeup_fd_count};
    int pmi[2] = {-1, -1};
    pid_t pid = -1;
    if (!command->loads_dunlin && start->has_descriptors_for_pmi &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pmi) != 0)
        refuse_for_errno(start, "make its socket for PMI");
    else if (bootstrap_send_record(&bootstrap, &start->share, ends[0]))
        pid = run_program(start, command, ends[1], pmi[1]);
    else
        refuse_for_errno(start, "pass it descriptors");
    if (pid < 0)
        close_sockets(ends[0], pmi[0]);
    else
        singletons_watch(ranks_add(start->job, &bootstrap, pid, ends[0], pmi[0]), pid, ends[1],
                         command->is_guarded);
    close_sockets(ends[1], pmi[1]);
    return pid >= 0;
}

/* The GPUs are chosen among those of the first program. Another that was given different ones keeps them. */
static void choose_seats(struct start *start)
{
    const char *visible = words_value(&start->commands[start->here.ranks[0].app].environment, GPU_VARIABLE);
    for (struct command *command = start->commands; command < start->commands + start->command_count;
         command++) {
        const char *own = words_value(&command->environment, GPU_VARIABLE);
        command->takes_gpus = binding_has_gpus(&start->here.binding) &&
                              (own && visible ? strcmp(own, visible) == 0 : own == visible);
    }
    start->seats = allocate(start->here.count, sizeof *start->seats);
    char *problem = rank_binding_choose(start->job, &start->here, visible, start->seats);
    if (problem)
        refuse(start, STATUS_USAGE, problem);
    start->is_oversubscribed = rank_binding_is_oversubscribed(start->seats, start->here.count);
}

/* Descriptors in flight in unread bootstrap records count against RLIMIT_NOFILE, so their number is limited.
 */
static bool prepare_host(struct start *start)
{
    int count = start->quantities[LOCAL_SIZE];
    int needed =
        (int)maximum((ranks_count() + count) * LEAST_DESCRIPTORS_PER_RANK, CONTROL_PMI_DESCRIPTOR + 1);
    if (needed > process_descriptor_limit())
        return refuse(
            start, STATUS_FAILURE,
            format_text("mpiexec needs over %d descriptors here, and may have %d; raise `ulimit -Hn`",
                        needed - 1, process_descriptor_limit()));
    int affordable = process_descriptor_limit() / 2 / count - BOOTSTRAP_RECORD_FIRST_WAKEUP_FD;
    if (!host_share_create(&start->share, (int)maximum(minimum(count, affordable), 1)))
        return refuse_for_errno(start, "make shared memory");
    /* Without a socket PMI_FD is still set, so that another MPI fails at once instead of running alone. */
    start->has_descriptors_for_pmi =
        (ranks_count() + count) * DESCRIPTORS_PER_RANK + SPARE_DESCRIPTORS < process_descriptor_limit();
    choose_seats(start);
    return true;
}

static void start_ranks(struct start *start)
{
    int *quantities = start->quantities;
    bool has_share = prepare_host(start);
    start->ranks = allocate(quantities[LOCAL_SIZE], sizeof *start->ranks);
    for (int i = 0; i < quantities[LOCAL_SIZE]; i++)
        start->ranks[i] = start->here.ranks[i].rank;
    for (; quantities[LOCAL_RANK] < quantities[LOCAL_SIZE]; quantities[LOCAL_RANK]++) {
        const struct local_rank *rank = &start->here.ranks[quantities[LOCAL_RANK]];
        quantities[RANK] = rank->rank;
        struct command *command = &start->commands[rank->app];
        if (!start_rank(start, command))
            ranks_report_end(start->job, quantities[RANK], start->status,
                             format_text("could not start: %s", start->problem));
    }
    if (has_share)
        host_share_close(&start->share);
}

void start_job(struct reader *fields)
{
    struct start start = {.job = get_number(fields, 0, INT32_MAX), .status = STATUS_FAILURE};
    start.quantities[SIZE] = get_number(fields, 1, RANK_LIMIT);
    for (int count = get_number(fields, 1, RANK_LIMIT); count > 0 && !fields->failed; count--) {
        start.commands = grow(start.commands, start.command_count, sizeof *start.commands);
        read_command(fields, &start.commands[start.command_count++]);
    }
    start.here = get_host_job(fields, start.quantities[SIZE], start.command_count);
    start.quantities[LOCAL_SIZE] = start.here.count;
    if (!fields->failed)
        start_ranks(&start);
    for (int i = 0; i < start.command_count; i++)
        free_command(&start.commands[i]);
    free(start.commands);
    seats_free(start.seats, start.here.count);
    free(start.here.ranks);
    free(start.ranks);
    free(start.problem);
}
