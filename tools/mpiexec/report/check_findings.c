#include "mpiexec/report/check_findings.h"

#include <stdio.h>

enum { RANGES_SHOWN = 8 };

struct finding {
    enum severity severity;
    char *headline;
    char *example; /* the lowest rank's, or NULL */
    int example_rank;
    double times;
    bool *ranks;
};

static struct finding *finding_of(struct findings *findings, int size, enum severity severity,
                                  const char *headline)
{
    for (int index = 0; index < findings->count; index++)
        if (strcmp(findings->items[index].headline, headline) == 0)
            return &findings->items[index];
    findings->items = grow(findings->items, findings->count, sizeof *findings->items);
    struct finding *finding = &findings->items[findings->count++];
    *finding =
        (struct finding){severity, format_text("%s", headline), NULL, size, 0, allocate(size, sizeof(bool))};
    findings->errors += severity == SEVERITY_ERROR;
    return finding;
}

void findings_read(struct findings *findings, int size, int rank, struct reader *entry)
{
    enum severity severity = get_number(entry, SEVERITY_ERROR, SEVERITY_WARNING);
    const char *headline = get_text(entry);
    const char *example = get_text(entry);
    uint64_t times = get_wide(entry);
    if (entry->failed)
        return;
    struct finding *finding = finding_of(findings, size, severity, headline);
    finding->times += (double)times;
    finding->ranks[rank] = true;
    if (example[0] && rank < finding->example_rank) {
        free(finding->example);
        finding->example = format_text("%s", example);
        finding->example_rank = rank;
    }
}

static void write_ranks(FILE *text, const bool *ranks, int size)
{
    int count = 0;
    for (int rank = 0; rank < size; rank++)
        count += ranks[rank];
    fputs(count == 1 ? "rank " : "ranks ", text);
    for (int rank = 0, ranges = 0; rank < size && ranges < RANGES_SHOWN; rank++) {
        if (!ranks[rank])
            continue;
        int first = rank;
        while (rank + 1 < size && ranks[rank + 1])
            rank++;
        fprintf(text, "%s%d", ranges++ ? ", " : "", first);
        if (rank > first)
            fprintf(text, "-%d", rank);
        count -= rank - first + 1;
    }
    if (count > 0)
        fprintf(text, " and %d more", count);
}

static void write_finding(FILE *text, const struct finding *finding, int size)
{
    fprintf(text, "\n  %s: %s\n    ", severity_name(finding->severity), finding->headline);
    if (finding->times == 1)
        fputs("once, in ", text);
    else
        fprintf(text, "%.0f times, in ", finding->times);
    write_ranks(text, finding->ranks, size);
    if (finding->example)
        fprintf(text, "%s %s", finding->times == 1 ? ":" : "; for example", finding->example);
}

static int by_severity_and_headline(const void *first, const void *second)
{
    const struct finding *left = first;
    const struct finding *right = second;
    return left->severity != right->severity ? (int)left->severity - (int)right->severity
                                             : strverscmp(left->headline, right->headline);
}

char *findings_format(struct findings *findings, int size, const char *job_name)
{
    char *result;
    FILE *text = text_open(&result);
    int warnings = findings->count - findings->errors;
    fprintf(text, "the check%s found %d error%s and %d warning%s", job_name, findings->errors,
            findings->errors == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s");
    if (findings->count > 0)
        qsort(findings->items, findings->count, sizeof *findings->items, by_severity_and_headline);
    for (int index = 0; index < findings->count; index++) {
        struct finding *finding = &findings->items[index];
        write_finding(text, finding, size);
        free(finding->headline);
        free(finding->example);
        free(finding->ranks);
    }
    free(findings->items);
    text_close(text);
    return result;
}
