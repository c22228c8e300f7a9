#include "mpiexec/report/profile_tables.h"

#include <stdio.h>

enum { FUNCTIONS_SHOWN = 15, RANKS_SHOWN = 16, PAIRS_SHOWN = 10 };

struct function {
    char *name;
    struct cost cost;
    double *times; /* by rank */
};

struct pair {
    int rank;
    int awaited;
    double time;
};

struct rank_total {
    int rank;
    double elapsed;
    double awaited; /* by the others */
    struct cost cost;
};

struct profile {
    int size;
    struct rank_total *ranks;
    struct function *functions;
    int function_count;
    struct pair *pairs; /* one may be listed several times, until they are merged */
    size_t pair_count;
    size_t merged_count;
};

struct profile *profile_create(int size)
{
    struct profile *profile = allocate(1, sizeof *profile);
    profile->size = size;
    profile->ranks = allocate(size, sizeof *profile->ranks);
    for (int rank = 0; rank < size; rank++)
        profile->ranks[rank].rank = rank;
    return profile;
}

void profile_free(struct profile *profile)
{
    for (int index = 0; index < profile->function_count; index++) {
        free(profile->functions[index].name);
        free(profile->functions[index].times);
    }
    free(profile->functions);
    free(profile->pairs);
    free(profile->ranks);
    free(profile);
}

void profile_add_elapsed(struct profile *profile, int rank, double time)
{
    profile->ranks[rank].elapsed += time;
}

static void add_cost(struct cost *sum, struct cost cost)
{
    sum->calls += cost.calls;
    sum->time += cost.time;
    sum->waited += cost.waited;
}

void profile_add_calls(struct profile *profile, int rank, const char *function, struct cost cost)
{
    int index = 0;
    while (index < profile->function_count && strcmp(profile->functions[index].name, function) != 0)
        index++;
    if (index == profile->function_count) {
        profile->functions = grow(profile->functions, profile->function_count++, sizeof *profile->functions);
        profile->functions[index].name = format_text("%s", function);
        profile->functions[index].times = allocate(profile->size, sizeof(double));
    }
    add_cost(&profile->functions[index].cost, cost);
    add_cost(&profile->ranks[rank].cost, cost);
    profile->functions[index].times[rank] += cost.time;
}

static int by_ranks(const void *first, const void *second)
{
    const struct pair *left = first;
    const struct pair *right = second;
    return left->rank != right->rank ? left->rank - right->rank : left->awaited - right->awaited;
}

static void merge_pairs(struct profile *profile)
{
    struct pair *pairs = profile->pairs;
    size_t count = 0;
    qsort(pairs, profile->pair_count, sizeof *pairs, by_ranks);
    for (size_t index = 0; index < profile->pair_count; index++) {
        if (count > 0 && by_ranks(&pairs[count - 1], &pairs[index]) == 0)
            pairs[count - 1].time += pairs[index].time;
        else
            pairs[count++] = pairs[index];
    }
    profile->pair_count = profile->merged_count = count;
}

void profile_add_wait(struct profile *profile, int rank, int awaited, double time)
{
    profile->ranks[awaited].awaited += time;
    profile->pairs = grow(profile->pairs, profile->pair_count, sizeof *profile->pairs);
    profile->pairs[profile->pair_count++] = (struct pair){rank, awaited, time};
    if (profile->pair_count > 2 * profile->merged_count)
        merge_pairs(profile);
}

static int greatest_first(double left, double right)
{
    return (left < right) - (left > right);
}

static int by_function_time(const void *left, const void *right)
{
    return greatest_first(((const struct function *)left)->cost.time,
                          ((const struct function *)right)->cost.time);
}

static int by_pair_time(const void *left, const void *right)
{
    return greatest_first(((const struct pair *)left)->time, ((const struct pair *)right)->time);
}

/* Threads can spend more time in calls than has passed. */
static double time_outside(const struct rank_total *total)
{
    return total->elapsed > total->cost.time ? total->elapsed - total->cost.time : 0;
}

static int by_time_outside(const void *left, const void *right)
{
    return greatest_first(time_outside(left), time_outside(right));
}

static double seconds(double time)
{
    return time / (double)SECOND;
}

static void write_functions(FILE *text, struct profile *profile, double elapsed)
{
    qsort(profile->functions, profile->function_count, sizeof *profile->functions, by_function_time);
    fprintf(text, "\n\n  %-26s %11s %10s %6s %10s  %s", "call", "count", "seconds", "share", "waiting",
            "most in one rank");
    for (int index = 0; index < minimum(profile->function_count, FUNCTIONS_SHOWN); index++) {
        const struct function *function = &profile->functions[index];
        int most = 0;
        for (int rank = 1; rank < profile->size; rank++)
            most = function->times[rank] > function->times[most] ? rank : most;
        fprintf(text, "\n  %-26s %11.0f %10.3f %5.1f%% %10.3f  %.3f in rank %d", function->name,
                function->cost.calls, seconds(function->cost.time), 100 * function->cost.time / elapsed,
                seconds(function->cost.waited), seconds(function->times[most]), most);
    }
    if (profile->function_count > FUNCTIONS_SHOWN)
        fprintf(text, "\n  and %d more", profile->function_count - FUNCTIONS_SHOWN);
}

/* In a large job, only the ranks that compute most and least are shown. */
static void write_ranks(FILE *text, struct profile *profile)
{
    int hidden = (int)maximum(profile->size - RANKS_SHOWN, 0);
    if (hidden > 0)
        qsort(profile->ranks, profile->size, sizeof *profile->ranks, by_time_outside);
    fprintf(text, "\n\n  %6s %12s %10s %10s %18s", "rank", "outside MPI", "in MPI", "waiting",
            "others wait for it");
    for (int index = 0; index < profile->size; index++) {
        if (hidden > 0 && index == RANKS_SHOWN / 2) {
            fprintf(text, "\n  %6s %d more, between these in their time outside MPI", "...", hidden);
            index += hidden;
        }
        const struct rank_total *total = &profile->ranks[index];
        fprintf(text, "\n  %6d %12.3f %10.3f %10.3f %18.3f", total->rank, seconds(time_outside(total)),
                seconds(total->cost.time), seconds(total->cost.waited), seconds(total->awaited));
    }
}

static void write_pairs(FILE *text, struct profile *profile)
{
    merge_pairs(profile);
    qsort(profile->pairs, profile->pair_count, sizeof *profile->pairs, by_pair_time);
    for (size_t index = 0; index < profile->pair_count && index < PAIRS_SHOWN; index++) {
        const struct pair *pair = &profile->pairs[index];
        if (pair->time >= (double)MILLISECOND)
            fprintf(text, "%s\n  rank %d waited %.3f s for rank %d", index == 0 ? "\n" : "", pair->rank,
                    seconds(pair->time), pair->awaited);
    }
}

char *profile_format(struct profile *profile, const char *job_name)
{
    struct cost sum = {0};
    double elapsed = 0;
    double longest = 0;
    for (const struct rank_total *total = profile->ranks; total < profile->ranks + profile->size; total++) {
        add_cost(&sum, total->cost);
        elapsed += total->elapsed;
        longest = total->elapsed > longest ? total->elapsed : longest;
    }
    if (elapsed == 0)
        return NULL;
    char *result;
    FILE *text = text_open(&result);
    fprintf(text, "profile of %d rank%s%s over %.3f s: %.1f%% of the time in MPI, %.1f%% waiting",
            profile->size, profile->size == 1 ? "" : "s", job_name, seconds(longest),
            100 * sum.time / elapsed, 100 * sum.waited / elapsed);
    if (profile->function_count > 0)
        write_functions(text, profile, elapsed);
    write_ranks(text, profile);
    if (profile->pair_count > 0)
        write_pairs(text, profile);
    text_close(text);
    return result;
}
