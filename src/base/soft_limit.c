#include "base/soft_limit.h"

#include <stdlib.h>

#include "os/compiler.h"

struct triplet {
    int64_t first;
    int64_t last;
    int64_t step;
};

/* These step over what they read, and return false if it is malformed. */
static bool read_number(const char **text, int64_t *number)
{
    const char *start = *text;
    char *end;
    *number = strtoll(start, &end, 10);
    *text = end;
    return end != start && *number >= INT32_MIN && *number <= INT32_MAX;
}

static bool read_number_after_colon(const char **text, int64_t otherwise, int64_t *number)
{
    *number = otherwise;
    if (**text != ':')
        return true;
    ++*text;
    return read_number(text, number);
}

/* "FIRST", "FIRST:LAST" or "FIRST:LAST:STEP", whose step must lead towards the last. */
static bool read_triplet(const char **text, struct triplet *triplet)
{
    return read_number(text, &triplet->first) &&
           read_number_after_colon(text, triplet->first, &triplet->last) &&
           read_number_after_colon(text, 1, &triplet->step) && triplet->step != 0 &&
           (triplet->last - triplet->first) * triplet->step >= 0;
}

/* Not positive if the triplet has no number from 1 to the limit. */
static int64_t greatest_up_to(struct triplet triplet, int limit)
{
    int64_t reached = triplet.first + (triplet.last - triplet.first) / triplet.step * triplet.step;
    int64_t least = minimum(triplet.first, reached);
    int64_t bound = minimum(maximum(triplet.first, reached), limit);
    return bound < least ? 0 : bound - (bound - least) % llabs(triplet.step);
}

int soft_count(const char *text, int limit)
{
    int64_t best = 0;
    for (struct triplet triplet; read_triplet(&text, &triplet); text++) {
        best = maximum(best, greatest_up_to(triplet, limit));
        if (*text != ',')
            return *text ? 0 : (int)best;
    }
    return 0;
}
