/* Prints what the hosts have found: host by host if they are few, or else each finding once, under the hosts
 * that share it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dunlin/doctor_results.h"

enum { FEW_HOSTS = 4 };

/* With more different sentences than this for one subject and verdict, the first stands for all. */
enum { SENTENCE_LIMIT = 3 };

struct shared_finding {
    const struct finding *first;
    bool is_example;
    bool *has_it; /* by host */
    int host_count;
    char *hosts;
};

struct shared_findings {
    struct shared_finding *items;
    int count;
};

static int by_host(const void *first, const void *second)
{
    const struct finding *left = first;
    const struct finding *right = second;
    return left->host != right->host ? left->host - right->host : left->position - right->position;
}

static void print_by_host(struct results *results)
{
    const struct finding *finding = results->findings;
    for (int host = 0; host < results->host_count; host++) {
        if (results->hosts[host].name)
            printf("%s\n", results->hosts[host].name);
        for (int index = 0; index < results->hosts[host].finding_count; index++, finding++)
            print_line(results, finding->verdict, finding->subject, "%s", finding->sentence);
    }
}

static bool are_of_a_kind(const struct finding *left, const struct finding *right)
{
    return left->verdict == right->verdict && strcmp(left->subject, right->subject) == 0;
}

static void add_host(struct shared_finding *shared, int host)
{
    shared->host_count += !shared->has_it[host];
    shared->has_it[host] = true;
}

/* Joins all of the finding's kind into the first of them. */
static struct shared_finding *make_example(struct shared_findings *all, const struct finding *finding,
                                           int hosts)
{
    struct shared_finding *example = NULL;
    int kept = 0;
    for (struct shared_finding *each = all->items; each < all->items + all->count; each++) {
        bool is_of_the_kind = are_of_a_kind(each->first, finding);
        if (is_of_the_kind && example) {
            for (int host = 0; host < hosts; host++)
                if (each->has_it[host])
                    add_host(example, host);
            free(each->has_it);
            continue;
        }
        all->items[kept] = *each;
        if (is_of_the_kind)
            (example = &all->items[kept])->is_example = true;
        kept++;
    }
    all->count = kept;
    return example;
}

static struct shared_finding *place_for(struct shared_findings *all, const struct finding *finding, int hosts)
{
    int sentences = 0;
    for (struct shared_finding *each = all->items; each < all->items + all->count; each++) {
        if (!are_of_a_kind(each->first, finding))
            continue;
        if (each->is_example || strcmp(each->first->sentence, finding->sentence) == 0)
            return each;
        sentences++;
    }
    if (sentences == SENTENCE_LIMIT)
        return require(make_example(all, finding, hosts));
    all->items[all->count] = (struct shared_finding){finding, .has_it = require(calloc(hosts, sizeof(bool)))};
    return &all->items[all->count++];
}

/* What most hosts share comes first, so the exceptions end up beside the summary. */
static int by_hosts_that_share(const void *first, const void *second)
{
    const struct shared_finding *left = first;
    const struct shared_finding *right = second;
    if (left->host_count != right->host_count)
        return right->host_count - left->host_count;
    int order = strverscmp(left->hosts, right->hosts);
    return order ? order : by_host(left->first, right->first);
}

static void print_shared(struct results *results, const struct shared_finding *shared)
{
    const struct finding *finding = shared->first;
    if (shared->is_example)
        print_line(results, finding->verdict, finding->subject, "%s (on %s, for example)", finding->sentence,
                   host_name(results, finding->host));
    else
        print_line(results, finding->verdict, finding->subject, "%s", finding->sentence);
}

static void print_by_finding(struct results *results)
{
    struct shared_findings all = {require(calloc(results->finding_count, sizeof *all.items)), 0};
    for (const struct finding *each = results->findings; each < results->findings + results->finding_count;
         each++)
        add_host(place_for(&all, each, results->host_count), each->host);
    for (int index = 0; index < all.count; index++)
        all.items[index].hosts = host_list(results, all.items[index].has_it);
    qsort(all.items, all.count, sizeof *all.items, by_hosts_that_share);
    for (const struct shared_finding *each = all.items; each < all.items + all.count; each++) {
        if (each == all.items || strcmp(each->hosts, each[-1].hosts) != 0)
            printf("%s\n", each->hosts);
        print_shared(results, each);
    }
    for (int index = 0; index < all.count; index++) {
        free(all.items[index].has_it);
        free(all.items[index].hosts);
    }
    free(all.items);
}

void print_findings(struct results *results)
{
    if (results->finding_count == 0)
        return;
    qsort(results->findings, results->finding_count, sizeof *results->findings, by_host);
    if (results->host_count <= FEW_HOSTS || results->prints_all)
        print_by_host(results);
    else
        print_by_finding(results);
}
