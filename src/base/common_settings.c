#include "base/common_settings.h"

#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "base/setting_table.h"

static bool is_repeated(const char *word, size_t length, const char *rest)
{
    size_t later_length;
    for (const char *later; (later = list_next_word(&rest, &later_length));)
        if (later_length == length && memcmp(later, word, length) == 0)
            return true;
    return false;
}

/* The hash depends neither on the order of the words nor on repetitions. */
static uint64_t hash_set_of_words(const char *list)
{
    uint64_t sum = 0;
    size_t length;
    for (const char *word; (word = list_next_word(&list, &length));) {
        uint64_t hash = 0;
        for (size_t index = 0; index < length; index++)
            hash = hash_combine(hash, (uint8_t)word[index]);
        sum += is_repeated(word, length, list) ? 0 : hash;
    }
    return sum;
}

struct common_settings common_settings_own(void)
{
    struct common_settings own = {.transports = settings_named_transports(), .check = settings.check};
    if (settings.algorithms) {
        own.algorithms_hash = hash_set_of_words(settings.algorithms);
        size_t length = strlen(settings.algorithms);
        memcpy(own.algorithms, settings.algorithms, minimum((int64_t)length, sizeof own.algorithms - 1));
        if (length >= sizeof own.algorithms)
            memcpy(own.algorithms + sizeof own.algorithms - sizeof "...", "...", sizeof "...");
    }
    return own;
}

const char *transports_describe(uint8_t named, char text[TRANSPORTS_TEXT_LIMIT])
{
    int used = 0;
    size_t length;
    const char *word;
    for (int position = 0; (word = choice_at(TRANSPORT_NAMES, position, &length)); position++)
        if (named & 1 << position)
            used += snprintf(text + used, TRANSPORTS_TEXT_LIMIT - used, "%s%.*s", used ? "," : "",
                             (int)length, word);
    return used ? text : "unset";
}

static bool explain(char text[CONFLICT_TEXT_LIMIT], const char *name, const char *other, const char *own,
                    int own_rank, const char *rule)
{
    int limit = sizeof((struct common_settings){0}).algorithms - 1;
    snprintf(text, CONFLICT_TEXT_LIMIT, "differs in %s, which is %.*s there and %.*s for rank %d; %s", name,
             limit, *other ? other : "unset", limit, *own ? own : "unset", own_rank, rule);
    return true;
}

bool common_settings_conflict(const struct common_settings *other, enum closeness closeness, int own_rank,
                              char text[CONFLICT_TEXT_LIMIT])
{
    struct common_settings own = common_settings_own();
    char lists[2][TRANSPORTS_TEXT_LIMIT];
    if (other->algorithms_hash != own.algorithms_hash)
        return explain(text, "DUNLIN_ALGORITHMS", other->algorithms, own.algorithms, own_rank,
                       "give all processes the same");
    if (closeness >= OF_THIS_JOB && other->check != own.check)
        return explain(text, "DUNLIN_CHECK", other->check ? "on" : "off", own.check ? "on" : "off", own_rank,
                       "give all ranks of a job the same");
    if (closeness == OF_THIS_JOB_AND_HOST &&
        transports_allow(other->transports, TRANSPORT_SHM) != transports_allow(own.transports, TRANSPORT_SHM))
        return explain(text, "DUNLIN_TRANSPORTS", transports_describe(other->transports, lists[0]),
                       transports_describe(own.transports, lists[1]), own_rank,
                       "allow shm for all ranks of a host, or for none");
    return false;
}
