#include "boot/soft.h"

#include <stdlib.h>

#include "base/compiler.h"

/* Reads "A", "A:B" or "A:B:STEP". Returns its greatest number within the limit; 0 for none, -1 if malformed.
 */
static int64_t best_of_triplet(const char **text, int limit)
{
    int64_t numbers[3] = {0, 0, 1};
    int count = 0;
    do {
        const char *start = *text + (count > 0);
        char *end;
        numbers[count] = strtoll(start, &end, 10);
        if (end == start || numbers[count] < INT32_MIN || numbers[count] > INT32_MAX)
            return -1;
        *text = end;
    } while (++count < 3 && **text == ':');
    int64_t first = numbers[0];
    int64_t last = numbers[count > 1];
    int64_t step = numbers[2];
    if (step == 0 || (last - first) * step < 0)
        return -1;
    int64_t least = step > 0 ? first : first + (last - first) / step * step;
    int64_t greatest = minimum(maximum(first, last), limit);
    return greatest < least ? 0 : maximum(greatest - (greatest - least) % llabs(step), 0);
}

int soft_count(const char *text, int limit)
{
    int64_t best = 0;
    do {
        int64_t candidate = best_of_triplet(&text, limit);
        if (candidate < 0 || (*text && *text != ','))
            return 0;
        best = maximum(best, candidate);
    } while (*text++);
    return (int)best;
}
