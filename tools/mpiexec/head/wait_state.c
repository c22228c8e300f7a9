#include "mpiexec/head/wait_state.h"

#include <ctype.h>

enum { BUSY_PERCENT = 5 };

static const char *state_of(const struct member *member, bool is_waiting)
{
    const struct process_state *process_state = &member->process_state;
    if (member->phase == PHASE_ENDED)
        return "ended";
    if (process_state_is_stopped(process_state))
        return "stopped";
    if (is_waiting)
        return "waiting";
    if (member->phase != PHASE_JOINED)
        return member->has_joined ? "finalized" : "not initialized";
    if (process_state->has_communicated)
        return "communicating";
    if (!process_state->state)
        return "unknown";
    return process_state->state == 'R' || process_state->cpu_percent >= BUSY_PERCENT ? "computing"
                                                                                     : "blocked outside MPI";
}

/* A wait that is too young for a note counts as lasting no time. */
struct wait_state wait_state_of(const struct supervisor *supervisor, const struct member *member)
{
    const struct note *note = &member->note;
    const struct process_state *process_state = &member->process_state;
    bool is_joined = member->phase == PHASE_JOINED;
    bool has_begun_to_wait =
        is_joined && !note->call && process_state->is_waiting && !process_state->has_communicated;
    bool is_waiting = note->call || has_begun_to_wait;
    const char *call = note->call ? note->call : is_joined ? process_state->function : NULL;
    return (struct wait_state){.state = state_of(member, is_waiting),
                               .is_waiting = is_waiting,
                               .call = call,
                               .duration = has_begun_to_wait ? 0 : supervisor->now - note->since,
                               .is_between_waits = member->phase != PHASE_ENDED && !is_waiting &&
                                                   (is_joined || process_state_is_stopped(process_state))};
}

char *wait_state_command(const struct supervisor *supervisor)
{
    char *text;
    FILE *stream = text_open(&text);
    const struct launch *launch = LIST_ELEMENT(struct launch, supervisor->launches.first);
    for (int index = 0; launch && index < launch->job_spec.count; index++) {
        const struct words *words = &launch->job_spec.sections[index].words;
        for (int word = 0; word < words->count; word++)
            fprintf(stream, "%s%s", word > 0 ? " " : index > 0 ? " : " : "", words->items[word]);
    }
    if (ftell(stream) == 0)
        fputs("(a program that started its own mpiexec)", stream);
    text_close(stream);
    for (char *letter = text; *letter; letter++)
        if (iscntrl((unsigned char)*letter))
            *letter = '?';
    return text;
}
