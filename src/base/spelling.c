#include "base/spelling.h"

#include <ctype.h>
#include <string.h>

enum { LETTERS_COMPARED = 63, LETTERS_PER_TYPO = 3 };

static bool is_same(char left, char right)
{
    return tolower((unsigned char)left) == tolower((unsigned char)right);
}

/* The optimal string alignment distance. `cost[i][j]` turns i letters of one word into j of the other. */
static int distance_between(const char *from, const char *to)
{
    size_t from_length = strnlen(from, LETTERS_COMPARED);
    size_t to_length = strnlen(to, LETTERS_COMPARED);
    uint8_t cost[LETTERS_COMPARED + 1][LETTERS_COMPARED + 1];
    for (size_t i = 0; i <= from_length; i++) {
        for (size_t j = 0; j <= to_length; j++) {
            int64_t best = (int64_t)(i + j);
            if (i > 0 && j > 0) {
                best = minimum(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = minimum(best, cost[i - 1][j - 1] + !is_same(from[i - 1], to[j - 1]));
            }
            if (i > 1 && j > 1 && is_same(from[i - 1], to[j - 2]) && is_same(from[i - 2], to[j - 1]))
                best = minimum(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[from_length][to_length];
}

void nearest_offer(struct nearest *nearest, const char *word)
{
    int distance = distance_between(nearest->typed, word);
    if (!nearest->word || distance < nearest->distance) {
        nearest->word = word;
        nearest->distance = distance;
    }
}

bool nearest_is_close(const struct nearest *nearest)
{
    return nearest->word && nearest->distance <= (int)strlen(nearest->word) / LETTERS_PER_TYPO;
}
