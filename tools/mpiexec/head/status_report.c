#include "mpiexec/head/status_report.h"

#include <inttypes.h>
#include <unistd.h>

#include "mpiexec/head/wait_state.h"

enum { BRIEF_GROUPS = 12, RANGE_LIMIT = 8, LEAST_PATTERN = 3 };
enum { ABSOLUTE, RELATIVE, WORDINGS };

/* Ranks with the same text form a group. */
struct entry {
    int rank;
    char *texts[WORDINGS];
    int group_sizes[WORDINGS];
    int wording;
    int leader; /* the lowest rank of its group */
};

/* Writes `to` as an offset from `from`, modulo the size, in the shorter direction. */
static void write_distance(FILE *stream, int64_t from, int64_t to, int64_t size)
{
    int64_t distance = ((to - from) % size + size) % size;
    if (distance == 0)
        fputc('r', stream);
    else
        fprintf(stream, "r%+" PRId64, distance > size / 2 ? distance - size : distance);
}

static void write_wait_report(FILE *stream, const struct launch *launch, int rank, int wording)
{
    char *wait_report = launch->members[rank].wait.wait_report;
    for (char *next = wait_report; next && *next;) {
        if (next == wait_report || next[-1] == '\n')
            fputs("\n    ", stream);
        char letter = *next++;
        if (letter == WAIT_REPORT_RANK_MARK && wording == RELATIVE)
            write_distance(stream, rank, strtol(next, &next, 10) % RANK_LIMIT, launch->size);
        else if ((unsigned char)letter >= ' ')
            fputc(letter, stream);
    }
}

/* The group's time and CPU use are later appended to the first line. */
static char *describe(const struct supervisor *supervisor, const struct launch *launch, int rank, int wording)
{
    const struct member *member = &launch->members[rank];
    struct wait_state wait = wait_state_of(supervisor, member);
    char *text;
    FILE *stream = text_open(&text);
    if (wait.is_waiting)
        fprintf(stream, "%sin %s", process_state_is_stopped(&member->process) ? "stopped " : "",
                wait.call ? wait.call : "MPI");
    else if (wait.call)
        fprintf(stream, "%s, last noted call %s", wait.state, wait.call);
    else
        fputs(wait.state, stream);
    if (member->wait.location)
        fprintf(stream, " at %s", member->wait.location);
    write_wait_report(stream, launch, rank, wording);
    text_close(stream);
    return text;
}

static const char *text_of(const struct entry *entry)
{
    return entry->texts[entry->wording];
}

static int compare_texts(const void *left, const void *right)
{
    int order = strcmp(text_of(left), text_of(right));
    return order ? order : ((const struct entry *)left)->rank - ((const struct entry *)right)->rank;
}

static int compare_leaders(const void *left, const void *right)
{
    int order = ((const struct entry *)left)->leader - ((const struct entry *)right)->leader;
    return order ? order : compare_texts(left, right);
}

static int length_of_group(const struct entry *first, const struct entry *end)
{
    int length = 1;
    while (first + length < end && strcmp(text_of(first), text_of(first + length)) == 0)
        length++;
    return length;
}

static void form_groups(struct entry *entries, int count)
{
    qsort(entries, count, sizeof *entries, compare_texts);
    for (int first = 0, length; first < count; first += length) {
        length = length_of_group(&entries[first], entries + count);
        for (struct entry *entry = &entries[first]; entry < &entries[first + length]; entry++) {
            entry->group_sizes[entry->wording] = length;
            entry->leader = entries[first].rank;
        }
    }
}

/* Each rank uses absolute or relative rank numbers, whichever puts it in the larger group. Groups are sorted
 * by their lowest rank. */
static struct entry *group_ranks(const struct supervisor *supervisor, const struct launch *launch)
{
    struct entry *entries = allocate(launch->size, sizeof *entries);
    struct entry *end = entries + launch->size;
    for (int rank = 0; rank < launch->size; rank++)
        entries[rank].rank = rank;
    for (int wording = ABSOLUTE; wording < WORDINGS; wording++) {
        for (struct entry *entry = entries; entry < end; entry++) {
            entry->wording = wording;
            entry->texts[wording] = describe(supervisor, launch, entry->rank, wording);
        }
        form_groups(entries, launch->size);
    }
    for (struct entry *entry = entries; entry < end; entry++)
        if (entry->group_sizes[RELATIVE] < maximum(entry->group_sizes[ABSOLUTE] + 1, LEAST_PATTERN))
            entry->wording = ABSOLUTE;
    form_groups(entries, launch->size);
    qsort(entries, launch->size, sizeof *entries, compare_leaders);
    return entries;
}

/* As in "0-3, 7, 10-20 by 2". */
static void write_ranks(FILE *stream, const struct entry *group, int count)
{
    int first = 0;
    for (int ranges = 0; first < count && ranges < RANGE_LIMIT; ranges++) {
        int step = first + 1 < count ? group[first + 1].rank - group[first].rank : 1;
        int last = first;
        while (last + 1 < count && group[last + 1].rank - group[last].rank == step)
            last++;
        if (step > 1 && last - first < LEAST_PATTERN)
            last = first;
        fprintf(stream, "%s%d", first > 0 ? ", " : "", group[first].rank);
        if (last > first)
            fprintf(stream, step > 1 ? "-%d by %d" : "-%d", group[last].rank, step);
        first = last + 1;
    }
    if (first < count)
        fprintf(stream, " and %d more", count - first);
}

static void write_hosts(FILE *stream, const struct cluster *cluster, const struct launch *launch,
                        const struct entry *group, int count)
{
    bool *is_used = allocate(cluster->count, sizeof *is_used);
    int hosts = 0;
    for (int index = 0; index < count; index++) {
        int host = launch->members[group[index].rank].host;
        hosts += !is_used[host];
        is_used[host] = true;
    }
    free(is_used);
    const struct member *first = &launch->members[group->rank];
    if (launch->number != FIRST_JOB)
        fprintf(stream, " of the spawned %s", launch->spec.apps[first->app].words.items[0]);
    if (hosts > 1)
        fprintf(stream, " on %d hosts", hosts);
    else
        fprintf(stream, " on %s", cluster->hosts[first->host].name);
    if (count == 1 && first->process.pid && first->phase != PHASE_ENDED)
        fprintf(stream, " (pid %d)", first->process.pid);
}

static void write_times(FILE *stream, const struct supervisor *supervisor, const struct launch *launch,
                        const struct entry *group, int count)
{
    int64_t least = INT64_MAX;
    int64_t most = 0;
    int64_t cpu_percent = 0;
    for (int index = 0; index < count; index++) {
        const struct member *member = &launch->members[group[index].rank];
        int64_t seconds = (wait_state_of(supervisor, member).duration + SECOND / 2) / SECOND;
        least = minimum(least, seconds);
        most = maximum(most, seconds);
        cpu_percent += member->process.cpu_percent;
    }
    const struct member *first = &launch->members[group->rank];
    struct wait_state wait = wait_state_of(supervisor, first);
    fputs(wait.is_between_waits ? ", no long wait for " : ", for ", stream);
    fprintf(stream, least < most ? "%" PRId64 "-%" PRId64 " s" : "%" PRId64 " s", least, most);
    if (!wait.is_waiting && first->phase != PHASE_ENDED && first->process.state)
        fprintf(stream, ", at %" PRId64 "%% CPU", cpu_percent / count);
}

static void write_group(FILE *stream, const struct supervisor *supervisor, const struct launch *launch,
                        const struct entry *group, int count)
{
    fprintf(stream, "\n  rank%s %s", count > 1 ? "s" : "", group->wording == RELATIVE ? "r = " : "");
    write_ranks(stream, group, count);
    write_hosts(stream, &supervisor->cluster, launch, group, count);
    const char *text = text_of(group);
    int first_line = (int)strcspn(text, "\n");
    fprintf(stream, ": %.*s", first_line, text);
    write_times(stream, supervisor, launch, group, count);
    fputs(text + first_line, stream);
}

static void write_launch(FILE *stream, const struct supervisor *supervisor, const struct launch *launch,
                         int room)
{
    struct entry *entries = group_ranks(supervisor, launch);
    int first = 0;
    for (int length; first < launch->size && room > 0; first += length, room--) {
        length = length_of_group(&entries[first], entries + launch->size);
        write_group(stream, supervisor, launch, &entries[first], length);
    }
    if (first < launch->size)
        fprintf(stream, "\n  ranks in other states: %d", launch->size - first);
    for (int index = 0; index < launch->size; index++)
        for (int wording = ABSOLUTE; wording < WORDINGS; wording++)
            free(entries[index].texts[wording]);
    free(entries);
}

char *report_as_text(const struct supervisor *supervisor, const char *heading, bool is_brief)
{
    char *text;
    char *command = wait_state_command(supervisor);
    FILE *stream = text_open(&text);
    if (heading)
        fputs(heading, stream);
    else
        fprintf(stream, "job %d, running for %" PRId64 " s: %s", getpid(),
                (supervisor->now - supervisor->start_time + SECOND / 2) / SECOND, command);
    FOR_EACH (struct launch, launch, &supervisor->launches)
        write_launch(stream, supervisor, launch, is_brief ? BRIEF_GROUPS : INT32_MAX);
    text_close(stream);
    free(command);
    return text;
}

char *report_summary(const struct supervisor *supervisor)
{
    int ranks = 0;
    int waiting = 0;
    FOR_EACH (struct launch, launch, &supervisor->launches) {
        ranks += launch->running;
        for (int rank = 0; rank < launch->size; rank++)
            waiting += launch->members[rank].wait.call != NULL;
    }
    int seconds = (int)((supervisor->now - supervisor->start_time) / SECOND);
    char *command = wait_state_command(supervisor);
    char *text = format_text("%7d %6d %7d %3d:%02d:%02d  %s", getpid(), ranks, waiting, seconds / 3600,
                             seconds / 60 % 60, seconds % 60, command);
    free(command);
    return text;
}
