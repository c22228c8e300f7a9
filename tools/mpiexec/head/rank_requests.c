#include "mpiexec/head/rank_requests.h"

#include <stdio.h>

#include "mpiexec/head/observations.h"
#include "mpiexec/head/pmi_server.h"
#include "wire/control_protocol.h"
#include "wire/name_service.h"

/* Far more than any host can run, but little enough that a wild number is an error and no lack of memory. */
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

static struct writer news_of(enum control_kind kind, const struct launch *subject, const char *reason)
{
    struct writer news = {0};
    char *shortened = format_text("%.*s", SPAWN_REASON_LIMIT - 1, reason ? reason : "");
    put_number(&news, kind);
    put_number(&news, subject->ticket);
    put_raw(&news, &subject->id, sizeof subject->id);
    put_number(&news, subject->size);
    put_text(&news, shortened);
    free(shortened);
    return news;
}

bool requests_answer_parent(struct supervisor *supervisor, struct launch *launch, const char *reason)
{
    if (!launch->ticket)
        return false;
    const struct launch *parent = supervisor_find(supervisor, launch->parent_job);
    if (parent)
        requests_send(supervisor, parent, launch->parent_rank,
                      news_of(reason ? CONTROL_SPAWN_FAILED : CONTROL_SPAWNED, launch, reason));
    launch->ticket = 0;
    return true;
}

bool requests_announce_loss(struct supervisor *supervisor, const struct launch *lost, const char *reason)
{
    bool is_heard = false;
    FOR_EACH (struct launch, launch, &supervisor->launches) {
        for (int rank = 0; !launch->is_ending && launch != lost && rank < launch->size; rank++) {
            if (launch->members[rank].listens && launch->members[rank].phase == PHASE_JOINED) {
                requests_send(supervisor, launch, rank, news_of(CONTROL_JOB_LOST, lost, reason));
                is_heard = true;
            }
        }
    }
    return is_heard;
}

static void send_packed_address(struct supervisor *supervisor, const struct launch *launch, int rank,
                                const struct writer *packed_address)
{
    struct writer message = {0};
    put_number(&message, CONTROL_PACKED_ADDRESS);
    put_number(&message, packed_address->length > 0);
    put_raw(&message, packed_address->bytes, packed_address->length);
    requests_send(supervisor, launch, rank, message);
}

/* The ranks of a job that is ending are left to wait, so that they add no errors of their own. */
void requests_release_waiters(struct supervisor *supervisor, struct launch *launch, int rank)
{
    struct member *owner = &launch->members[rank];
    bool is_settled = owner->packed_address.length > 0 || (owner->phase >= PHASE_LEFT && !launch->is_ending);
    for (int waiter = 0; is_settled && owner->waiters > 0 && waiter < launch->size; waiter++) {
        if (launch->members[waiter].awaited == rank) {
            launch->members[waiter].awaited = -1;
            owner->waiters--;
            send_packed_address(supervisor, launch, waiter, &owner->packed_address);
        }
    }
}

static void publish(struct supervisor *supervisor, struct launch *launch, int rank, struct reader *message)
{
    struct reader packed_address = get_bytes(message);
    if (message->failed || packed_address.left > PACKED_ADDRESS_LIMIT)
        return;
    launch->members[rank].packed_address.length = 0;
    put_bytes(&launch->members[rank].packed_address, packed_address.next, packed_address.left);
    require(!launch->members[rank].packed_address.failed, "get memory");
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
    supervisor_check_absentee(supervisor, launch);
    if (pmi_server_sees_mixture(launch))
        supervisor_abort(supervisor, launch, rank, STATUS_FAILURE,
                         "cannot reach the others: some ranks use Dunlin and some an MPICH of their own; "
                         "give the latter --abi mpich");
    if (launch->joined == launch->size)
        requests_answer_parent(supervisor, launch, NULL);
}

static void read_info(struct reader *message, struct section *section, const char *key)
{
    const char *value = get_text(message);
    if (*value)
        words_set(&section->info, key, value);
}

/* Children get the variables that mpiexec set for their parent, and its ABI. */
static char *read_job_spec(struct reader *message, const struct section *parent, struct job_spec *job_spec)
{
    const char *abi = get_text(message);
    job_spec->home = format_text("%s", get_text(message));
    int64_t size = 0;
    for (int count = get_number(message, 1, SPAWN_LIMIT); count > 0 && !message->failed; count--) {
        struct section *section = job_spec_add_section(job_spec);
        words_assign_all(&section->environment, &parent->environment);
        section->abi = copy_unless_empty(*abi ? abi : parent->abi);
        section->count = get_number(message, 1, INT32_MAX);
        section->words = get_words(message);
        section->info = get_words(message);
        read_info(message, section, "wdir");
        read_info(message, section, "path");
        read_info(message, section, "host");
        message->failed |= section->words.count == 0;
        size += section->count;
        const char *hosts = words_value(&section->info, "host");
        char *problem = hosts ? host_list_parse(&section->hosts, hosts) : NULL;
        if (problem)
            return problem;
    }
    if (size > SPAWN_LIMIT)
        return format_text("at most %d processes can be spawned at once", SPAWN_LIMIT);
    return message->failed ? format_text("mpiexec cannot read the request") : NULL;
}

/* A universe that was worked out is never too small for the processes that a job can see. */
static int universe_of_children(const struct supervisor *supervisor, const struct launch *parent,
                                const struct launch *children)
{
    const struct options *options = supervisor->cluster.options;
    bool is_adopted = supervisor->serves_adopted && parent->number == FIRST_JOB;
    int64_t parents = is_adopted ? options->adopted_job_size : parent->size;
    int64_t least = options->universe_size ? 0 : minimum(parents + children->size, INT32_MAX);
    return (int)maximum(supervisor->universe_size, least);
}

static void spawn(struct supervisor *supervisor, const struct launch *parent, int rank,
                  struct reader *message)
{
    int ticket = get_number(message, 1, INT32_MAX);
    const char *text = get_text(message);
    struct job_spec job_spec = {0};
    char *problem =
        read_job_spec(message, &parent->job_spec.sections[parent->members[rank].section], &job_spec);
    if (!problem)
        problem = launch_count_ranks(&supervisor->cluster, &job_spec);
    if (problem) {
        requests_send(supervisor, parent, rank,
                      news_of(CONTROL_SPAWN_FAILED, &(struct launch){.ticket = ticket}, problem));
    } else if (!parent->is_ending) {
        struct launch *launch = supervisor_add(supervisor, &job_spec);
        launch->parent_job = parent->number;
        launch->parent_rank = rank;
        launch->ticket = ticket;
        launch_start(&supervisor->cluster, launch, universe_of_children(supervisor, parent, launch), text);
    }
    job_spec_free(&job_spec);
    free(problem);
}

static uint64_t poster_of(const struct launch *launch, int rank)
{
    return (uint64_t)launch->number << 32 | rank;
}

static void act_on_name(struct supervisor *supervisor, const struct launch *launch, int rank,
                        struct reader *message)
{
    enum name_service_action action = get_number(message, NAME_SERVICE_POST, NAME_SERVICE_WITHDRAW);
    const char *service = get_text(message);
    char port[NAME_SERVICE_TEXT_LIMIT];
    snprintf(port, sizeof port, "%s", get_text(message));
    if (message->failed)
        return;
    struct writer reply = {0};
    put_number(&reply, CONTROL_NAMED);
    put_number(&reply, name_service_act(action, service, port, poster_of(launch, rank)));
    put_text(&reply, port);
    requests_send(supervisor, launch, rank, reply);
}

void requests_withdraw_names(const struct launch *launch, int rank)
{
    name_service_clear(poster_of(launch, rank));
}

void requests_handle(struct supervisor *supervisor, struct launch *launch, int rank, struct reader message)
{
    enum control_kind kind = get_number(&message, CONTROL_JOINED, CONTROL_NUDGE);
    if (message.failed)
        return;
    if (kind != CONTROL_NOTE)
        deadlock_detector_disturb(&supervisor->deadlock_detector);
    if (kind == CONTROL_JOINED) {
        requests_join(supervisor, launch, rank);
    } else if (kind == CONTROL_LEFT) {
        launch->members[rank].phase = PHASE_LEFT;
        launch->members[rank].listens = false;
        requests_withdraw_names(launch, rank);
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
        act_on_name(supervisor, launch, rank, &message);
    } else if (kind == CONTROL_FAULT_MESSAGE) {
        failure_coordinator_receive(supervisor, launch, rank, &message);
    } else if (kind == CONTROL_LISTEN) {
        launch->members[rank].listens = true;
    } else if (kind == CONTROL_NOTE) {
        deadlock_detector_take_note(supervisor, launch, rank, &message);
    } else if (kind == CONTROL_NUDGE) {
        struct writer nudge = {0};
        put_number(&nudge, CONTROL_NUDGE);
        requests_send(supervisor, launch, rank, nudge);
    }
}
