#include "mpiexec/head/wait_state.h"

#include <ctype.h>

enum { BUSY_PERCENT = 5 };

static const char *state_of(const struct member *member, bool is_waiting)
{
    const struct process_state *process = &member->process;
    if (member->phase == PHASE_ENDED)
        return "ended";
    if (process_state_is_stopped(process))
        return "stopped";
    if (member->phase == PHASE_QUEUED)
        return "starting its next program";
    if (is_waiting)
        return "waiting";
    if (member->phase != PHASE_JOINED)
        return member->has_joined ? "finalized" : "not initialized";
    if (process->has_communicated)
        return "communicating";
    if (!process->state)
        return "unknown";
    return process->state == 'R' || process->cpu_percent >= BUSY_PERCENT ? "computing"
                                                                         : "blocked outside MPI";
}

/* A wait that the rank has not reported yet has a duration of zero. */
struct wait_state wait_state_of(const struct supervisor *supervisor, const struct member *member)
{
    const struct rank_wait *wait = &member->wait;
    const struct process_state *process = &member->process;
    bool is_joined = member->phase == PHASE_JOINED;
    bool has_begun_to_wait = is_joined && !wait->call && process->is_waiting && !process->has_communicated;
    bool is_waiting = wait->call || has_begun_to_wait;
    const char *call = wait->call ? wait->call : is_joined ? process->function : NULL;
    return (struct wait_state){.state = state_of(member, is_waiting),
                               .is_waiting = is_waiting,
                               .call = call,
                               .duration = has_begun_to_wait ? 0 : supervisor->now - wait->since,
                               .is_between_waits = member->phase != PHASE_ENDED && !is_waiting &&
                                                   (is_joined || process_state_is_stopped(process))};
}

char *wait_state_command(const struct supervisor *supervisor)
{
    char *text;
    FILE *stream = text_open(&text);
    const struct launch *launch = LIST_ELEMENT(struct launch, supervisor->launches.first);
    for (int index = 0; launch && index < launch->spec.count; index++) {
        const struct words *words = &launch->spec.apps[index].words;
        for (int word = 0; word < words->count; word++)
            fprintf(stream, "%s%s", word > 0 ? " " : index > 0 ? " : " : "", words->items[word]);
    }
    if (supervisor->serves_adopted && launch && launch->number == FIRST_JOB)
        fputs("(a program that started its own mpiexec)", stream);
    text_close(stream);
    for (char *letter = text; *letter; letter++)
        if (iscntrl((unsigned char)*letter))
            *letter = '?';
    return text;
}
