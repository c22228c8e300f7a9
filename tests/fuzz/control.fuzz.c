/* mpiexec's state machine, given any frames from its agents and any messages from its ranks.
 *
 * Each step of the input is a byte that picks what happens, a length and that many bytes. Most steps wrap the
 * bytes in a sound frame, so that the search gets past the framing.
 *
 * sources: tools/mpiexec/head/supervisor.c tools/mpiexec/head/rank_requests.c tools/mpiexec/head/launch.c
 * sources: tools/mpiexec/placement/[a-z]*.c tools/mpiexec/head/failure_coordinator.c
 * sources: tools/mpiexec/head/ending.c tools/mpiexec/head/next_program.c
 * sources: tools/mpiexec/head/output_routing.c tools/mpiexec/report/output_*.c
 * sources: tools/mpiexec/head/deadlock_detector.c tools/mpiexec/head/status_report.c
 * sources: tools/mpiexec/head/wait_state.c tools/mpiexec/report/merged_output.c tools/mpiexec/link/frame.c
 * sources: tools/mpiexec/head/spawn_keys.c tools/mpiexec/allocation/host_file.c
 * sources: tools/mpiexec/head/first_job.c tools/mpiexec/allocation/hostlist.c
 * sources: tools/mpiexec/common/support.c tools/mpiexec/common/text.c tools/mpiexec/head/pmi_server.c
 * sources: tools/mpiexec/head/observations.c tools/mpiexec/report/profile_tables.c
 * sources: tools/mpiexec/report/trace.c tools/mpiexec/report/check_findings.c
 */
#include <signal.h>

#include "mpiexec/head/supervisor.h"
#include "wire/control_protocol.h"
#include "wire/name_service.h"

enum {
    STEP_RAW,
    STEP_MESSAGE,
    STEP_SPAWN,
    STEP_PMI,
    STEP_OUTPUT,
    STEP_END,
    STEP_LOSE_HOST,
    STEP_SIGNAL,
    STEP_TIME,
    STEPS
};
enum { RANKS = 3, RANK_BUDGET = 1000 };

/* The real name service is shared by the whole host, so it is replaced here. */
int name_service_act(enum name_service_action action, const char *service, char port[NAME_SERVICE_TEXT_LIMIT],
                     uint64_t publisher)
{
    (void)publisher;
    if (action == NAME_SERVICE_LOOKUP)
        port[0] = '\0';
    return service[0] & 1;
}

void name_service_clear(uint64_t publisher)
{
    (void)publisher;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static int next_byte(struct reader *input)
{
    uint8_t byte;
    get_raw(input, &byte, 1);
    return byte;
}

/* The bytes give the number of ranks, and a text that is both the hosts and a soft limit. */
static void put_spawn(struct writer *message, struct reader bytes)
{
    int choice = next_byte(&bytes);
    char *text = format_text("soft=%.*s", (int)bytes.left, (const char *)bytes.next);
    put_number(message, CONTROL_SPAWN);
    put_number(message, 1);
    put_text(message, "port");
    put_text(message, "mpich");
    put_text(message, "/");
    put_number(message, 1);
    put_number(message, choice % RANKS + 1);
    put_texts(message, (const char *[]){"child", NULL});
    put_texts(message, (const char *[]){choice & 64 ? text : NULL, NULL});
    put_text(message, NULL);
    put_text(message, NULL);
    put_text(message, choice & 128 ? text + strlen("soft=") : NULL);
    free(text);
}

static void put_frame(struct writer *frames, int step, int subject, struct reader bytes)
{
    static const enum frame_kind kinds[STEPS] = {
        [STEP_MESSAGE] = FRAME_FROM_RANK, [STEP_SPAWN] = FRAME_FROM_RANK, [STEP_PMI] = FRAME_PMI_REQUEST,
        [STEP_OUTPUT] = FRAME_OUTPUT,     [STEP_END] = FRAME_ENDED,       [STEP_LOSE_HOST] = FRAME_HOST_LOST};
    size_t start = frame_begin(frames, kinds[step], LOCAL_HOST + subject % RANKS);
    put_number(frames, subject / RANKS);
    put_number(frames, subject % RANKS);
    if (step == STEP_OUTPUT || step == STEP_END)
        put_number(frames, next_byte(&bytes));
    if (step == STEP_OUTPUT) {
        put_number(frames, next_byte(&bytes) % RANKS + 1);
        put_number(frames, 1);
    }
    struct writer message = {0};
    if (step == STEP_SPAWN)
        put_spawn(&message, bytes);
    else if (step == STEP_MESSAGE)
        put_number(&message, next_byte(&bytes));
    if (step != STEP_SPAWN)
        put_raw(&message, bytes.next, bytes.left);
    put_bytes(frames, message.bytes, message.length);
    frame_end(frames, start);
    free(message.bytes);
}

static void take_step(struct supervisor *supervisor, int choice, struct reader bytes)
{
    int step = choice % STEPS;
    struct writer frames = {0};
    if (step == STEP_TIME)
        supervisor->now += 50 * MILLISECOND * (choice / STEPS);
    else if (step == STEP_SIGNAL)
        ending_take_signal(supervisor, HEAD, choice / STEPS + 1);
    else if (step == STEP_RAW)
        put_raw(&frames, bytes.next, bytes.left);
    else
        put_frame(&frames, step, choice / STEPS, bytes);
    struct reader stream = reader_of(frames.bytes, frames.length);
    for (struct frame frame; frame_next(&stream, &frame);)
        supervisor_receive(supervisor, &frame);
    free(frames.bytes);
}

/* What goes to the agents is whole frames for hosts that exist, and no deadline is left to spin on. */
static void check_reaction(struct supervisor *supervisor)
{
    if (has_passed(supervisor_progress(supervisor), supervisor->now))
        abort();
    struct writer *outbox = &supervisor->cluster.outbox;
    struct reader stream = reader_of(outbox->bytes, outbox->length);
    for (struct frame frame; stream.left > 0;)
        if (!frame_next(&stream, &frame) || frame.host >= supervisor->cluster.count)
            abort();
    outbox->length = 0;
}

static bool is_within_budget(const struct supervisor *supervisor)
{
    return LIST_ELEMENT(struct launch, supervisor->launches.last)->size < RANK_BUDGET;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct reader input = reader_of(bytes, length);
    int flags = next_byte(&input);
    struct options options = {.own_name = "head",
                              .own_program = "mpiexec",
                              .fanout = 1,
                              .cpus = 2,
                              .output.label = flags & 1 ? "%l %n %R" : NULL,
                              .output.has_one_destination = flags & 2,
                              .timeout = flags & 4,
                              .tolerates_faults = flags & 64,
                              .mapping.ranks_per_object = flags >> 4 & 3};
    words_add(&options.remote_shell, "ssh");
    host_list_parse(&options.hosts, "head,one,two");
    struct job_spec spec = {.home = format_text("/")};
    if (!(flags & 8))
        words_add(&job_spec_add_app(&spec)->words, "program");
    struct supervisor supervisor = {0};
    supervisor_start(&supervisor, &options, &spec);
    while (input.left > 0 && supervisor.launches.first && is_within_budget(&supervisor)) {
        int choice = next_byte(&input);
        size_t count = next_byte(&input);
        uint8_t payload[UINT8_MAX];
        get_raw(&input, payload, count);
        if (input.failed)
            break;
        take_step(&supervisor, choice, reader_of(payload, count));
        check_reaction(&supervisor);
    }
    supervisor_finish(&supervisor);
    for (int stream = 0; stream < STREAMS; stream++)
        queue_free(&supervisor.sinks[stream].queue);
    words_free(&options.remote_shell);
    host_list_free(&options.hosts);
    return 0;
}
