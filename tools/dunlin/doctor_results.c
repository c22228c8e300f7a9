#include "dunlin/doctor_results.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

enum { FIELD_LIMIT = 7, HOST_LIMIT = 1 << 24 };

void *require(void *memory)
{
    if (!memory)
        error_fatal("out of memory");
    return memory;
}

/* Makes room for one more. */
static void *grow(void *array, int count, size_t size)
{
    return count & (count - 1) ? array : require(reallocarray(array, maximum(2L * count, 1), size));
}

/* -1 unless it is a number below the limit. */
static int number_below(const char *text, int limit)
{
    char *end;
    long number = strtol(text, &end, 10);
    return end > text && !*end && number >= 0 && number < limit ? (int)number : -1;
}

static void expect_hosts(struct results *results, int count)
{
    for (; results->host_count < count; results->host_count++) {
        results->hosts = grow(results->hosts, results->host_count, sizeof *results->hosts);
        results->hosts[results->host_count] = (struct host_result){0};
    }
}

static bool take_host(struct results *results, int host, char **fields)
{
    int count = number_below(fields[0], HOST_LIMIT);
    if (count <= host)
        return false;
    expect_hosts(results, count);
    free(results->hosts[host].name);
    results->hosts[host].name = require(strdup(fields[1]));
    return true;
}

/* A rank that fails to start knows no number, and writes for host 0. */
static bool take_finding(struct results *results, int host, char **fields)
{
    int verdict = number_below(fields[0], VERDICTS);
    if (verdict < 0)
        return false;
    expect_hosts(results, host + 1);
    results->findings = grow(results->findings, results->finding_count, sizeof *results->findings);
    results->findings[results->finding_count++] =
        (struct finding){host, results->hosts[host].finding_count++, verdict, require(strdup(fields[1])),
                         require(strdup(fields[2]))};
    return true;
}

static bool take_link(struct results *results, int host, char **fields)
{
    int other = number_below(fields[0], results->host_count);
    int state = number_below(fields[1], LINK_STATES);
    if (other < 0 || other == host || host >= results->host_count || state < 0)
        return false;
    struct link_result link = {{(int)minimum(host, other), (int)maximum(host, other)},
                               state,
                               {strtod(fields[2], NULL), strtod(fields[3], NULL)},
                               {"", ""}};
    link.ways[host > other] = require(strdup(fields[4]));
    results->links = grow(results->links, results->link_count, sizeof link);
    results->links[results->link_count++] = link;
    results->has_broken_link |= state > LINK_WORKS_WITH_WINDOWS;
    return true;
}

static bool take_record(struct results *results, char **fields, int count)
{
    int host = count >= 2 ? number_below(fields[1], HOST_LIMIT) : -1;
    if (host < 0)
        return false;
    if (strcmp(fields[0], RECORD_HOST) == 0)
        return count == 4 && take_host(results, host, fields + 2);
    if (strcmp(fields[0], RECORD_FINDING) == 0)
        return count == 5 && take_finding(results, host, fields + 2);
    if (strcmp(fields[0], RECORD_LINK) == 0)
        return count == 7 && take_link(results, host, fields + 2);
    bool is_done = strcmp(fields[0], RECORD_DONE) == 0;
    bool is_stuck = strcmp(fields[0], RECORD_STUCK) == 0;
    results->hosts_done += is_done;
    results->is_stuck |= is_stuck;
    return is_done || is_stuck;
}

/* mpiexec's --tag-output puts a word before each line. */
bool results_take(struct results *results, const char *line)
{
    char *copy = require(strndup(line, strcspn(line, "\n")));
    char *fields[FIELD_LIMIT];
    int count = 0;
    char *rest = copy + strcspn(copy, "\t");
    while (rest > copy && islower((unsigned char)rest[-1]))
        rest--;
    while (rest && count < FIELD_LIMIT)
        fields[count++] = strsep(&rest, "\t");
    bool is_record = take_record(results, fields, count);
    free(copy);
    return is_record;
}

const char *host_name(const struct results *results, int host)
{
    return results->hosts[host].name ? results->hosts[host].name : "?";
}

/* A name, around the last number of its first label. */
struct numbered_name {
    const char *text;
    int start;
    int end; /* equal to `start` if there is no number */
};

static struct numbered_name split_name(const char *text)
{
    int end = (int)strcspn(text, ".");
    while (end > 0 && !isdigit((unsigned char)text[end - 1]))
        end--;
    int start = end;
    while (start > 0 && end - start < 9 && isdigit((unsigned char)text[start - 1]))
        start--;
    return (struct numbered_name){text, start, end};
}

static bool differ_in_number(struct numbered_name left, struct numbered_name right)
{
    return left.start < left.end && right.start < right.end && left.start == right.start &&
           strncmp(left.text, right.text, left.start) == 0 &&
           strcmp(left.text + left.end, right.text + right.end) == 0;
}

/* With the same zeros in front. */
static bool is_successor(struct numbered_name name, struct numbered_name next)
{
    char expected[16];
    int length = snprintf(expected, sizeof expected, "%0*ld", name.end - name.start,
                          strtol(name.text + name.start, NULL, 10) + 1);
    return length == next.end - next.start && strncmp(expected, next.text + next.start, length) == 0;
}

static void write_number(FILE *list, char before, struct numbered_name name)
{
    fprintf(list, "%c%.*s", before, name.end - name.start, name.text + name.start);
}

static void write_ranges(FILE *list, const struct numbered_name *names, int count)
{
    fprintf(list, "%.*s", names->start, names->text);
    for (int first = 0, last; first < count; first = last + 1) {
        for (last = first; last + 1 < count && is_successor(names[last], names[last + 1]);)
            last++;
        write_number(list, first == 0 ? '[' : ',', names[first]);
        if (last > first)
            write_number(list, '-', names[last]);
    }
    fprintf(list, "]%s", names->text + names->end);
}

char *host_list(const struct results *results, const bool *is_listed)
{
    struct numbered_name *names = require(calloc(results->host_count, sizeof *names));
    int count = 0;
    for (int host = 0; host < results->host_count; host++)
        if (is_listed[host])
            names[count++] = split_name(host_name(results, host));
    char *text = NULL;
    size_t length;
    FILE *list = require(open_memstream(&text, &length));
    for (int first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && differ_in_number(names[first], names[end]);)
            end++;
        fputs(first > 0 ? "," : "", list);
        if (end - first > 1)
            write_ranges(list, names + first, end - first);
        else
            fputs(names[first].text, list);
    }
    free(names);
    return require(fclose(list) == 0 ? text : NULL);
}

void print_line(struct results *results, enum verdict verdict, const char *subject, const char *format, ...)
{
    static const char *const names[VERDICTS] = {"ok", "absent", "slow", "broken"};
    results->printed[verdict]++;
    printf("  %-7s %-14s ", names[verdict], subject);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
}
