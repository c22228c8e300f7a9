#include "mpiexec/common/rank_set.h"

#include <ctype.h>

static bool take_rank(const char **text, long *rank)
{
    char *end;
    if (!isdigit((unsigned char)**text))
        return false;
    *rank = strtol(*text, &end, 10);
    *text = end;
    return *rank < RANK_LIMIT;
}

/* Takes a range with the comma after it, if another range follows. */
static bool take_range(const char **text, long *first, long *last)
{
    if (!take_rank(text, first))
        return false;
    *last = *first;
    if (**text == '-') {
        ++*text;
        if (!take_rank(text, last) || *last < *first)
            return false;
    }
    *text += **text == ',' && (*text)[1];
    return true;
}

bool rank_set_is_valid(const char *set)
{
    if (strcasecmp(set, "all") == 0 || strcasecmp(set, "none") == 0)
        return true;
    for (long first, last; take_range(&set, &first, &last);)
        if (!*set)
            return true;
    return false;
}

bool rank_set_contains(const char *set, int rank)
{
    if (strcasecmp(set, "all") == 0)
        return true;
    for (long first, last; take_range(&set, &first, &last);)
        if (rank >= first && rank <= last)
            return true;
    return false;
}

int rank_set_greatest(const char *set)
{
    int greatest = -1;
    for (long first, last; take_range(&set, &first, &last);)
        greatest = (int)maximum(greatest, last);
    return greatest;
}
