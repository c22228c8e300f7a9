/* Prints the links between the hosts, and names the hosts that are to blame for broken and slow ones. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dunlin/doctor_results.h"

enum { FEW_LINKS = 15, LINE_LIMIT = 10, TEXT_BYTES = 400 };

/* How many times worse than the usual one a slow host or link is. A card that has come up with half its lanes
 * must show. A link may also lead through more switches than others. */
static const struct speed host_tolerance = {2, 1.5}, link_tolerance = {4, 2};

struct analysis {
    struct results *results;
    struct speed *best;      /* by host, of its links; zeros if none works */
    struct speed usual_best; /* the median of those */
    struct speed usual_link;
};

struct text {
    char chars[TEXT_BYTES];
};

static bool works(const struct link_result *link)
{
    return link->state <= LINK_WORKS_WITH_WINDOWS;
}

static int by_hosts(const void *first, const void *second)
{
    const int *left = ((const struct link_result *)first)->hosts;
    const int *right = ((const struct link_result *)second)->hosts;
    return left[0] != right[0] ? left[0] - right[0] : left[1] - right[1];
}

static void join_ends(struct results *results)
{
    qsort(results->links, results->link_count, sizeof *results->links, by_hosts);
    struct link_result *joined = results->links;
    for (const struct link_result *end = joined + 1; end < results->links + results->link_count; end++) {
        if (by_hosts(joined, end) != 0) {
            *++joined = *end;
            continue;
        }
        joined->state = maximum(joined->state, end->state);
        for (int side = 0; side < 2; side++)
            joined->ways[side] = end->ways[side][0] ? end->ways[side] : joined->ways[side];
    }
    results->link_count = (int)(joined + 1 - results->links);
}

static int by_value(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

/* Of those that are not zero. Between two it takes the better. */
static struct speed median(const struct speed *speeds, int count)
{
    double *times = require(calloc(2L * count + 1, sizeof *times));
    double *rates = times + count;
    int known = 0;
    for (const struct speed *each = speeds; each < speeds + count; each++)
        if (each->gigabytes_per_second > 0) {
            times[known] = each->microseconds;
            rates[known++] = each->gigabytes_per_second;
        }
    qsort(times, known, sizeof *times, by_value);
    qsort(rates, known, sizeof *rates, by_value);
    struct speed middle = {times[(known - 1) / 2], rates[known / 2]};
    free(times);
    return middle;
}

static struct speed median_link(const struct results *results)
{
    struct speed *speeds = require(calloc(results->link_count, sizeof *speeds));
    for (int index = 0; index < results->link_count; index++)
        if (works(&results->links[index]))
            speeds[index] = results->links[index].speed;
    struct speed middle = median(speeds, results->link_count);
    free(speeds);
    return middle;
}

/* A host is judged by its best link, which a slow partner cannot spoil. */
static struct analysis analyze(struct results *results)
{
    struct speed *best = require(calloc(results->host_count, sizeof *best));
    for (const struct link_result *link = results->links; link < results->links + results->link_count; link++)
        for (int side = 0; side < 2 && works(link); side++) {
            struct speed *own = &best[link->hosts[side]];
            if (own->gigabytes_per_second == 0 || link->speed.microseconds < own->microseconds)
                own->microseconds = link->speed.microseconds;
            if (link->speed.gigabytes_per_second > own->gigabytes_per_second)
                own->gigabytes_per_second = link->speed.gigabytes_per_second;
        }
    return (struct analysis){results, best, median(best, results->host_count), median_link(results)};
}

static bool falls_behind(struct speed speed, struct speed usual, struct speed tolerance)
{
    struct speed least = {usual.microseconds * tolerance.microseconds,
                          usual.gigabytes_per_second / tolerance.gigabytes_per_second};
    return speed.gigabytes_per_second > 0 && speed_is_below(speed, least);
}

static bool is_slow_host(const struct analysis *analysis, int host)
{
    return falls_behind(analysis->best[host], analysis->usual_best, host_tolerance);
}

static struct text way_of(const struct link_result *link)
{
    struct text text;
    bool differ = link->ways[0][0] && link->ways[1][0] && strcmp(link->ways[0], link->ways[1]) != 0;
    snprintf(text.chars, sizeof text.chars, "%s%s%s", link->ways[!link->ways[0][0]], differ ? " to " : "",
             differ ? link->ways[1] : "");
    return text;
}

static const char *state_of(const struct link_result *link)
{
    static const char *const texts[LINK_STATES] = {[LINK_WORKS] = "messages arrive intact",
                                                   [LINK_WORKS_WITH_WINDOWS] =
                                                       "messages, puts, gets and atomics arrive intact",
                                                   [LINK_FAILS_WINDOWS] = "one-sided operations fail",
                                                   [LINK_FAILS_LONG_MESSAGES] = "long messages do not arrive",
                                                   [LINK_FAILS] = "messages do not arrive",
                                                   [LINK_CORRUPTS] = "data arrives changed"};
    return texts[link->state];
}

static void print_link(const struct analysis *analysis, const struct link_result *link)
{
    struct results *results = analysis->results;
    const char *first = host_name(results, link->hosts[0]);
    const char *second = host_name(results, link->hosts[1]);
    struct text way = way_of(link);
    if (!works(link)) {
        print_line(results, VERDICT_BROKEN, "link", "%s - %s: %s%s%s", first, second, way.chars,
                   way.chars[0] ? "; " : "", state_of(link));
        return;
    }
    bool is_slow = falls_behind(link->speed, analysis->usual_link, link_tolerance) ||
                   speed_is_below(link->speed, LEAST_BETWEEN_HOSTS);
    print_line(results, is_slow ? VERDICT_SLOW : VERDICT_OK, "link", "%s - %s: %s; %.1f us, %.2f GB/s; %s",
               first, second, way.chars, link->speed.microseconds, link->speed.gigabytes_per_second,
               state_of(link));
}

static void print_omission(struct results *results, enum verdict verdict, const char *subject, int count)
{
    if (count > 0)
        print_line(results, verdict, subject, "and %d more, which --all lists", count);
}

/* The devices of a link depend on its hosts, so only its transport and its encryption tell kinds apart. */
static struct text kind_of(const struct link_result *link)
{
    struct text text;
    const char *way = link->ways[!link->ways[0][0]];
    const char *note = strstr(way, " (");
    snprintf(text.chars, sizeof text.chars, "%.*s%s", (int)strcspn(way, " "), way, note ? note : "");
    return text;
}

static void print_kinds(struct results *results)
{
    const struct link_result *links = results->links;
    bool *is_counted = require(calloc(results->link_count, sizeof *is_counted));
    struct speed *speeds = require(calloc(results->link_count, sizeof *speeds));
    for (int first = 0; first < results->link_count; first++) {
        if (is_counted[first] || !works(&links[first]))
            continue;
        struct text kind = kind_of(&links[first]);
        int count = 0;
        for (int index = first; index < results->link_count; index++)
            if (links[index].state == links[first].state &&
                strcmp(kind_of(&links[index]).chars, kind.chars) == 0) {
                is_counted[index] = true;
                speeds[count++] = links[index].speed;
            }
        struct speed middle = median(speeds, count);
        print_line(results, speed_is_below(middle, LEAST_BETWEEN_HOSTS) ? VERDICT_SLOW : VERDICT_OK, "links",
                   "%d timed over %s, with a median of %.1f us and %.2f GB/s; %s", count, kind.chars,
                   middle.microseconds, middle.gigabytes_per_second, state_of(&links[first]));
    }
    free(speeds);
    free(is_counted);
}

/* Those that no slow host explains. */
static void print_slow_links(const struct analysis *analysis)
{
    struct results *results = analysis->results;
    int count = 0;
    for (const struct link_result *link = results->links; link < results->links + results->link_count; link++)
        if (works(link) && falls_behind(link->speed, analysis->usual_link, link_tolerance) &&
            !is_slow_host(analysis, link->hosts[0]) && !is_slow_host(analysis, link->hosts[1]) &&
            count++ < LINE_LIMIT)
            print_link(analysis, link);
    print_omission(results, VERDICT_SLOW, "links", count - LINE_LIMIT);
}

static int most_broken_host(const struct results *results, const bool *is_told)
{
    int *counts = require(calloc(results->host_count, sizeof *counts));
    int worst = -1;
    for (int index = 0; index < results->link_count; index++)
        for (int side = 0; side < 2 && !works(&results->links[index]) && !is_told[index]; side++) {
            int host = results->links[index].hosts[side];
            if (++counts[host] > (worst < 0 ? 0 : counts[worst]))
                worst = host;
        }
    free(counts);
    return worst;
}

/* Tells of the host's broken links that are in the same state as the first. Returns their number. */
static int print_broken_host(struct results *results, int host, bool *is_told)
{
    bool *is_partner = require(calloc(results->host_count, sizeof *is_partner));
    const struct link_result *first = NULL;
    int count = 0;
    for (int index = 0; index < results->link_count; index++) {
        const struct link_result *link = &results->links[index];
        if (works(link) || is_told[index] || (link->hosts[0] != host && link->hosts[1] != host))
            continue;
        first = first ? first : link;
        if (link->state == first->state) {
            is_told[index] = is_partner[link->hosts[link->hosts[0] == host]] = true;
            count++;
        }
    }
    char *partners = host_list(results, is_partner);
    if (first)
        print_line(results, VERDICT_BROKEN, count > 1 ? "host" : "link", "%s - %s: %s",
                   host_name(results, host), partners, state_of(first));
    free(partners);
    free(is_partner);
    return count;
}

static void print_broken_links(struct results *results)
{
    bool *is_told = require(calloc(results->link_count, sizeof *is_told));
    int left = 0;
    for (int index = 0; index < results->link_count; index++)
        left += !works(&results->links[index]);
    for (int lines = 0; left > 0 && lines < LINE_LIMIT; lines++)
        left -= print_broken_host(results, most_broken_host(results, is_told), is_told);
    print_omission(results, VERDICT_BROKEN, "links", left);
    free(is_told);
}

static void print_slow_hosts(const struct analysis *analysis)
{
    struct results *results = analysis->results;
    bool *is_left = require(calloc(results->host_count, sizeof *is_left));
    int count = 0;
    for (int host = 0; host < results->host_count; host++) {
        if (!is_slow_host(analysis, host))
            continue;
        is_left[host] = count++ >= LINE_LIMIT && !results->prints_all;
        if (!is_left[host])
            print_line(
                results, VERDICT_SLOW, "host",
                "%s gets %.1f us and %.2f GB/s at best, where most get %.1f us and %.2f GB/s; check its "
                "card, its cable and its load",
                host_name(results, host), analysis->best[host].microseconds,
                analysis->best[host].gigabytes_per_second, analysis->usual_best.microseconds,
                analysis->usual_best.gigabytes_per_second);
    }
    char *others = host_list(results, is_left);
    if (others[0])
        print_line(results, VERDICT_SLOW, "hosts", "and %s too", others);
    free(others);
    free(is_left);
}

void print_links(struct results *results)
{
    if (results->link_count == 0)
        return;
    join_ends(results);
    struct analysis analysis = analyze(results);
    printf("between the hosts\n");
    if (results->link_count <= FEW_LINKS || results->prints_all) {
        for (int index = 0; index < results->link_count; index++)
            print_link(&analysis, &results->links[index]);
    } else {
        print_kinds(results);
        print_slow_links(&analysis);
        print_broken_links(results);
    }
    print_slow_hosts(&analysis);
    free(analysis.best);
}
