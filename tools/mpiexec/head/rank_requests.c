#include "mpiexec/head/rank_requests.h"

#include <stdio.h>

#include "mpiexec/head/observations.h"
#include "mpiexec/head/pmi_server.h"
#include "mpiexec/head/spawn_keys.h"
#include "mpiexec/placement/job_map.h"
#include "wire/control_protocol.h"
#include "wire/name_service.h"

/* More than any host can run, but low enough that a wild count gives an error before memory runs out. */
enum { SPAWN_LIMIT = 1 << 20 };

void requests_send(struct supervisor *supervisor, const struct launch *launch, int rank,
                   struct writer message)
{
    struct writer *outbox = &supervisor->cluster.outbox;
    require(!message.failed, "get memory");
    size_t start = frame_begin(outbox, FRAME_TO_RANK, launch->members[rank].host);
    put_number(outbox, launch->number);
    put_number(outbox, rank);
    put_bytes(outbox, message.bytes, message.length);
    frame_end(outbox, start);
    free(message.bytes);
}

static struct writer job_event(enum control_kind kind, const struct launch *subject, const char *reason)
{
    struct writer event = {0};
    char *shortened = format_text("%.*s", SPAWN_REASON_LIMIT - 1, reason ? reason : "");
    put_number(&event, kind);
    put_number(&event, subject->ticket);
    put_raw(&event, &subject->id, sizeof subject->id);
    put_number(&event, subject->size);
    put_text(&event, shortened);
    free(shortened);
    return event;
}

bool requests_answer_parent(struct supervisor *supervisor, struct launch *launch, const char *reason)
{
    if (!launch->ticket)
        return false;
    const struct launch *parent = supervisor_find(supervisor, launch->parent_job);
    if (parent)
        requests_send(supervisor, parent, launch->parent_rank,
                      job_event(reason ? CONTROL_SPAWN_FAILED : CONTROL_SPAWNED, launch, reason));
    launch->ticket = 0;
    return true;
}

bool requests_announce_loss(struct supervisor *supervisor, const struct launch *lost, const char *reason)
{
    bool is_sent = false;
    FOR_EACH (struct launch, launch, &supervisor->launches) {
        for (int rank = 0; !launch->is_ending && launch != lost && rank < launch->size; rank++) {
            if (launch->members[rank].listens && launch->members[rank].phase == PHASE_JOINED) {
                requests_send(supervisor, launch, rank, job_event(CONTROL_JOB_LOST, lost, reason));
                is_sent = true;
            }
        }
    }
    return is_sent;
}

static void send_address(struct supervisor *supervisor, const struct launch *launch, int rank,
                         const struct member *owner)
{
    const struct writer *address = &owner->address;
    struct writer message = {0};
    put_number(&message, CONTROL_ADDRESS);
    put_number(&message, member_is_gone(owner) && !launch->is_ending);
    put_number(&message, address->length > 0);
    put_raw(&message, address->bytes, address->length);
    requests_send(supervisor, launch, rank, message);
}

/* The ranks of a job that is ending get no reply, so that they print no further errors. */
void requests_release_waiters(struct supervisor *supervisor, struct launch *launch, int rank)
{
    struct member *owner = &launch->members[rank];
    bool is_settled = owner->address.length > 0 || (owner->phase >= PHASE_LEFT && !launch->is_ending);
    for (int waiter = 0; is_settled && owner->waiters > 0 && waiter < launch->size; waiter++) {
        if (launch->members[waiter].awaited == rank) {
            launch->members[waiter].awaited = -1;
            owner->waiters--;
            send_address(supervisor, launch, waiter, owner);
        }
    }
}

static void publish(struct supervisor *supervisor, struct launch *launch, int rank, struct reader *message)
{
    struct reader address = get_bytes(message);
    struct reader on_fabric = get_bytes(message);
    if (message->failed || address.left > PACKED_ADDRESS_LIMIT || on_fabric.left > FABRIC_ADDRESS_LIMIT)
        return;
    launch->members[rank].address.length = 0;
    put_bytes(&launch->members[rank].address, address.next, address.left);
    put_bytes(&launch->members[rank].address, on_fabric.next, on_fabric.left);
    require(!launch->members[rank].address.failed, "get memory");
    requests_release_waiters(supervisor, launch, rank);
}

static void look_up(struct supervisor *supervisor, struct launch *launch, int rank, struct reader *message)
{
    int owner = get_number(message, 0, launch->size - 1);
    if (message->failed || launch->members[rank].awaited >= 0)
        return;
    launch->members[rank].awaited = owner;
    launch->members[owner].waiters++;
    requests_release_waiters(supervisor, launch, owner);
}

void requests_join(struct supervisor *supervisor, struct launch *launch, int rank)
{
    struct member *member = &launch->members[rank];
    member->phase = PHASE_JOINED;
    launch->joined += !member->has_joined;
    member->has_joined = true;
    supervisor_check_missing_init(supervisor, launch);
    if (pmi_server_has_mixed_ranks(launch))
        supervisor_abort(supervisor, launch, rank, STATUS_FAILURE,
                         "cannot reach the others: some ranks use Dunlin and some an MPICH of their own; "
                         "give the latter --abi mpich");
    if (launch->joined == launch->size)
        requests_answer_parent(supervisor, launch, NULL);
}

static void read_info(struct reader *message, struct app *app, const char *key)
{
    const char *value = get_text(message);
    if (*value)
        words_set(&app->info, key, value);
}

/* Children get the variables that mpiexec set for their parent, and its ABI. */
static char *read_job_spec(struct reader *message, const struct options *options, const struct app *parent,
                           struct job_spec *spec)
{
    const char *abi = get_text(message);
    spec->home = format_text("%s", get_text(message));
    int64_t size = 0;
    for (int count = get_number(message, 1, SPAWN_LIMIT); count > 0 && !message->failed; count--) {
        struct app *app = job_spec_add_app(spec);
        words_assign_all(&app->environment, &parent->environment);
        words_assign_all(&app->withheld, &parent->withheld);
        app->abi = copy_unless_empty(*abi ? abi : parent->abi);
        app->count = get_number(message, 1, INT32_MAX);
        app->words = get_words(message);
        app->info = get_words(message);
        read_info(message, app, "wdir");
        read_info(message, app, "path");
        read_info(message, app, "host");
        message->failed |= app->words.count == 0;
        size += app->count;
        char *problem = spawn_keys_apply(app, spec->home, options);
        if (problem)
            return problem;
    }
    if (size > SPAWN_LIMIT)
        return format_text("at most %d processes can be spawned at once", SPAWN_LIMIT);
    return message->failed ? format_text("mpiexec cannot read the request") : NULL;
}

/* Unless the user has set it, the universe size is at least the number of parents and children. */
static int universe_of_children(const struct supervisor *supervisor, const struct launch *parent,
                                const struct launch *children)
{
    const struct options *options = supervisor->cluster.options;
    bool is_adopted = supervisor->serves_adopted && parent->number == FIRST_JOB;
    int64_t parents = is_adopted ? options->adopted_job_size : parent->size;
    int64_t least = options->universe_size ? 0 : minimum(parents + children->size, INT32_MAX);
    return (int)maximum(supervisor->universe_size, least);
}

/* A spawn waits for the topologies of the hosts whose slots depend on them. */
struct waiting_spawn {
    struct link link;
    int parent_job;
    int parent_rank;
    int ticket;
    char *text; /* for the children, to find their parents */
    struct job_spec spec;
    int *hosts;
    int host_count;
};

static void await_topologies(struct cluster *cluster, struct waiting_spawn *spawn)
{
    job_map_survey(cluster, &spawn->spec);
    for (int index = 0; index < spawn->spec.count && cluster->open_surveys > 0; index++) {
        const struct host_list *list = &spawn->spec.apps[index].hosts;
        list = list->count > 0 ? list : &cluster->options->hosts;
        for (int i = 0; i < maximum(list->count, 1); i++) {
            int host = list->count > 0 ? cluster_find_host(cluster, &list->entries[i]) : LOCAL_HOST;
            if (host_awaits_topology(&cluster->hosts[host])) {
                spawn->hosts = grow(spawn->hosts, spawn->host_count, sizeof host);
                spawn->hosts[spawn->host_count++] = host;
            }
        }
    }
}

static void free_spawn(struct supervisor *supervisor, struct waiting_spawn *spawn)
{
    list_remove(&supervisor->waiting_spawns, &spawn->link);
    job_spec_free(&spawn->spec);
    free(spawn->text);
    free(spawn->hosts);
    free(spawn);
}

/* Starts the children, unless there is a problem. Frees both. */
static void finish_spawn(struct supervisor *supervisor, struct waiting_spawn *spawn, char *problem)
{
    const struct launch *parent = supervisor_find(supervisor, spawn->parent_job);
    if (!problem)
        problem = launch_count_ranks(&supervisor->cluster, &spawn->spec);
    if (problem && parent) {
        requests_send(supervisor, parent, spawn->parent_rank,
                      job_event(CONTROL_SPAWN_FAILED, &(struct launch){.ticket = spawn->ticket}, problem));
    } else if (parent && !parent->is_ending) {
        struct launch *launch = supervisor_add(supervisor, &spawn->spec);
        launch->parent_job = parent->number;
        launch->parent_rank = spawn->parent_rank;
        launch->ticket = spawn->ticket;
        launch_start(&supervisor->cluster, launch, universe_of_children(supervisor, parent, launch),
                     spawn->text);
    }
    free_spawn(supervisor, spawn);
    free(problem);
}

void requests_resume_spawns(struct supervisor *supervisor, const char *reason_for_loss)
{
    FOR_EACH (struct waiting_spawn, spawn, &supervisor->waiting_spawns) {
        const struct host *lost = NULL;
        bool is_ready = true;
        for (int i = 0; i < spawn->host_count; i++) {
            const struct host *host = &supervisor->cluster.hosts[spawn->hosts[i]];
            lost = host->is_lost ? host : lost;
            is_ready &= !host_awaits_topology(host);
        }
        if (lost || is_ready)
            finish_spawn(supervisor, spawn,
                         lost ? format_text("%s is lost: %s", lost->name, reason_for_loss) : NULL);
    }
}

void requests_drop_spawns(struct supervisor *supervisor)
{
    FOR_EACH (struct waiting_spawn, spawn, &supervisor->waiting_spawns)
        free_spawn(supervisor, spawn);
}

static void spawn(struct supervisor *supervisor, const struct launch *parent, int rank,
                  struct reader *message)
{
    struct waiting_spawn *request = allocate(1, sizeof *request);
    request->parent_job = parent->number;
    request->parent_rank = rank;
    request->ticket = get_number(message, 1, INT32_MAX);
    request->text = format_text("%s", get_text(message));
    list_append(&supervisor->waiting_spawns, &request->link);
    char *problem = read_job_spec(message, supervisor->cluster.options,
                                  &parent->spec.apps[parent->members[rank].app], &request->spec);
    if (!problem && !parent->is_ending)
        await_topologies(&supervisor->cluster, request);
    if (request->host_count == 0)
        finish_spawn(supervisor, request, problem);
}

static uint64_t publisher_id(const struct launch *launch, int rank)
{
    return (uint64_t)launch->number << 32 | rank;
}

static void serve_name_request(struct supervisor *supervisor, const struct launch *launch, int rank,
                               struct reader *message)
{
    enum name_service_action action = get_number(message, NAME_SERVICE_PUBLISH, NAME_SERVICE_UNPUBLISH);
    const char *service = get_text(message);
    char port[NAME_SERVICE_TEXT_LIMIT];
    snprintf(port, sizeof port, "%s", get_text(message));
    if (message->failed)
        return;
    struct writer reply = {0};
    put_number(&reply, CONTROL_NAMED);
    put_number(&reply, name_service_act(action, service, port, publisher_id(launch, rank)));
    put_text(&reply, port);
    requests_send(supervisor, launch, rank, reply);
}

void requests_withdraw_names(const struct launch *launch, int rank)
{
    name_service_clear(publisher_id(launch, rank));
}

void requests_handle(struct supervisor *supervisor, struct launch *launch, int rank, struct reader message)
{
    enum control_kind kind = get_number(&message, CONTROL_JOINED, CONTROL_NUDGE);
    if (message.failed || (launch->members[rank].phase == PHASE_QUEUED && kind != CONTROL_ABORT))
        return;
    if (kind != CONTROL_WAIT_STATE)
        deadlock_detector_reset(&supervisor->detector);
    if (kind == CONTROL_JOINED) {
        requests_join(supervisor, launch, rank);
    } else if (kind == CONTROL_LEFT) {
        launch->members[rank].phase = PHASE_LEFT;
        launch->members[rank].listens = false;
        requests_withdraw_names(launch, rank);
    } else if (kind == CONTROL_NEXT_PROGRAM) {
        supervisor_queue_rank(supervisor, launch, rank);
    } else if (kind == CONTROL_ABORT) {
        int status = get_number(&message, 0, UINT8_MAX);
        supervisor_abort(supervisor, launch, rank, status, get_text(&message));
    } else if (kind == CONTROL_OBSERVED) {
        observations_receive(supervisor, launch, rank, message);
    } else if (kind == CONTROL_PUBLISH) {
        publish(supervisor, launch, rank, &message);
    } else if (kind == CONTROL_LOOK_UP) {
        look_up(supervisor, launch, rank, &message);
    } else if (kind == CONTROL_SPAWN) {
        spawn(supervisor, launch, rank, &message);
    } else if (kind == CONTROL_NAME) {
        serve_name_request(supervisor, launch, rank, &message);
    } else if (kind == CONTROL_FAULT_MESSAGE) {
        failure_coordinator_receive(supervisor, launch, rank, &message);
    } else if (kind == CONTROL_LISTEN) {
        launch->members[rank].listens = true;
    } else if (kind == CONTROL_WAIT_STATE) {
        deadlock_detector_receive_wait(supervisor, launch, rank, &message);
    } else if (kind == CONTROL_NUDGE) {
        struct writer nudge = {0};
        put_number(&nudge, CONTROL_NUDGE);
        requests_send(supervisor, launch, rank, nudge);
    }
}
