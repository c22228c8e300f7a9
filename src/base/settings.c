/* Reads the settings from the environment.
 *
 * A name that is nearly a setting's is an error. Any other name with our prefix is left alone, since module
 * files and build scripts use names such as DUNLIN_ROOT.
 */
#include "base/settings.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/setting_table.h"
#include "base/spelling.h"

enum { PREFIX_LENGTH = sizeof SETTING_PREFIX - 1, NAME_LIMIT = 128, SHORTEST_FRAGMENT = 5 };

static const char units[] = "KMG";

struct settings settings = {
#define NUMBER_SETTING(field, name, initial, ...) .field = (initial),
#define CHOICE_SETTING(...)
#define TEXT_SETTING(...)
#include "base/settings.def"
#undef NUMBER_SETTING
#undef CHOICE_SETTING
#undef TEXT_SETTING
};

const struct setting setting_table[SETTING_COUNT] = {
#define NUMBER_SETTING(field, name, initial, least, greatest, description)                                   \
    {SETTING_NUMBER, name, description, &settings.field, NULL, least, greatest},
#define CHOICE_SETTING(field, name, choices, description)                                                    \
    {SETTING_CHOICE, name, description, &settings.field, choices, 0, 0},
#define TEXT_SETTING(field, name, description) {SETTING_TEXT, name, description, &settings.field, NULL, 0, 0},
#include "base/settings.def"
#undef NUMBER_SETTING
#undef CHOICE_SETTING
#undef TEXT_SETTING
};

/* Copies, since a program may change its environment. */
static char texts[SETTING_COUNT][SETTING_TEXT_LIMIT];
static bool is_overridden[SETTING_COUNT];

const char *list_next_word(const char **list, size_t *length)
{
    const char *word = *list + strspn(*list, ",| ");
    *length = strcspn(word, ",| ");
    *list = word + *length;
    return *length ? word : NULL;
}

static int position_in(const char *list, const char *wanted, size_t wanted_length)
{
    size_t length;
    const char *word;
    for (int position = 0; (word = list_next_word(&list, &length)); position++)
        if (length == wanted_length && strncasecmp(word, wanted, length) == 0)
            return position;
    return -1;
}

const char *choice_at(const char *choices, int position, size_t *length)
{
    const char *word = position >= 0 ? list_next_word(&choices, length) : NULL;
    for (; word && position > 0; position--)
        word = list_next_word(&choices, length);
    return word;
}

const struct setting *setting_find(const char *name, size_t length)
{
    for (const struct setting *setting = setting_table; setting < setting_table + SETTING_COUNT; setting++)
        if (strlen(setting->name) == length && memcmp(setting->name, name, length) == 0)
            return setting;
    return NULL;
}

static bool parse_number(const char *text, int64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    if (errno || end == text)
        return false;
    if (!*end)
        return true;
    const char *unit = strchr(units, toupper((unsigned char)*end));
    if (!unit || end[1])
        return false;
    int64_t factor = KIB;
    for (; unit > units; unit--)
        factor *= KIB;
    return !__builtin_mul_overflow(*number, factor, number);
}

static int set_number(const struct setting *setting, const char *text)
{
    int64_t number;
    if (!parse_number(text, &number))
        return fail(MPI_ERR_ARG, "%s is \"%s\", but must be a whole number, which may end in K, M or G",
                    setting->name, text);
    if (number < setting->least || number > setting->greatest)
        return fail(MPI_ERR_ARG, "%s is %s, but must be from %" PRId64 " to %" PRId64, setting->name, text,
                    setting->least, setting->greatest);
    *(int64_t *)setting->value = number;
    return MPI_SUCCESS;
}

static int refuse_word(const struct setting *setting, const char *word, size_t length, const char *choices)
{
    char typed[NAME_LIMIT];
    char words[SETTING_TEXT_LIMIT];
    snprintf(typed, sizeof typed, "%.*s", (int)length, word);
    snprintf(words, sizeof words, "%s", choices);
    struct nearest nearest = {.typed = typed};
    for (char *rest = words; rest;)
        nearest_offer(&nearest, strsep(&rest, "|"));
    if (nearest_is_close(&nearest))
        return fail(MPI_ERR_ARG, "%s has \"%s\", which is none of %s; did you mean %s?", setting->name, typed,
                    choices, nearest.word);
    return fail(MPI_ERR_ARG, "%s has \"%s\", which is none of %s", setting->name, typed, choices);
}

static int set_choice(const struct setting *setting, const char *text)
{
    int position = position_in(setting->choices, text, strlen(text));
    if (position < 0)
        return refuse_word(setting, text, strlen(text), setting->choices);
    *(int *)setting->value = position;
    return MPI_SUCCESS;
}

static int check_transports(const struct setting *setting, const char *list)
{
    size_t length;
    const char *word = list_next_word(&list, &length);
    if (!word)
        return fail(MPI_ERR_ARG, "%s names none of %s", setting->name, TRANSPORT_NAMES);
    for (; word; word = list_next_word(&list, &length))
        if (position_in(TRANSPORT_NAMES, word, length) < 0)
            return refuse_word(setting, word, length, TRANSPORT_NAMES);
    return MPI_SUCCESS;
}

/* Zero if the text does not start with a port. */
static int read_port(const char **text)
{
    char *end;
    long port = strtol(*text, &end, 10);
    *text = end + strspn(end, " ");
    return port > 0 && port <= UINT16_MAX ? (int)port : 0;
}

/* Firewalls write a range with a colon too. */
static bool parse_port_range(const char *text, struct port_range *range)
{
    range->first = range->last = read_port(&text);
    if (*text == '-' || *text == ':') {
        text++;
        range->last = read_port(&text);
    }
    return !*text && range->first > 0 && range->first <= range->last;
}

static int check_text(const struct setting *setting, const char *text)
{
    if (setting->value == &settings.ports && !parse_port_range(text, &(struct port_range){0}))
        return fail(MPI_ERR_ARG,
                    "%s is \"%s\", but must be a range of ports from 1 to 65535 with the lower first, as in "
                    "20000-20100",
                    setting->name, text);
    return setting->value == &settings.transports ? check_transports(setting, text) : MPI_SUCCESS;
}

static int set_text(const struct setting *setting, const char *text)
{
    size_t length = strlen(text);
    if (length >= SETTING_TEXT_LIMIT)
        return fail(MPI_ERR_ARG, "%s is longer than %d characters", setting->name, SETTING_TEXT_LIMIT - 1);
    int error = length > 0 ? check_text(setting, text) : MPI_SUCCESS;
    if (error)
        return error;
    char *copy = texts[setting - setting_table];
    memcpy(copy, text, length + 1);
    *(const char **)setting->value = length > 0 ? copy : NULL;
    return MPI_SUCCESS;
}

static int set(const struct setting *setting, const char *text)
{
    if (setting->kind == SETTING_NUMBER)
        return set_number(setting, text);
    return setting->kind == SETTING_CHOICE ? set_choice(setting, text) : set_text(setting, text);
}

int setting_override(const struct setting *setting, const char *text)
{
    int error = set(setting, text);
    if (!error)
        is_overridden[setting - setting_table] = true;
    return error;
}

static void format_number(int64_t number, char text[SETTING_TEXT_LIMIT])
{
    int steps = 0;
    for (; number && number % KIB == 0 && units[steps]; steps++)
        number /= KIB;
    char unit[] = {steps ? units[steps - 1] : '\0', '\0'};
    snprintf(text, SETTING_TEXT_LIMIT, "%" PRId64 "%s", number, unit);
}

void setting_format(const struct setting *setting, char text[SETTING_TEXT_LIMIT])
{
    if (setting->kind == SETTING_NUMBER) {
        format_number(*(int64_t *)setting->value, text);
        return;
    }
    size_t length = SETTING_TEXT_LIMIT;
    const char *word = setting->kind == SETTING_CHOICE
                           ? choice_at(setting->choices, *(int *)setting->value, &length)
                           : *(const char **)setting->value;
    snprintf(text, SETTING_TEXT_LIMIT, "%.*s", (int)length, word ? word : "");
}

/* The setting that a name without its prefix misspells or abbreviates. NULL if there is none. */
static const char *intended_name(const char *typed)
{
    struct nearest nearest = {.typed = typed};
    const char *whole = NULL;
    for (int index = 0; index < SETTING_COUNT; index++) {
        const char *name = setting_table[index].name + PREFIX_LENGTH;
        nearest_offer(&nearest, name);
        if (strlen(typed) >= SHORTEST_FRAGMENT && strcasestr(name, typed))
            whole = name;
    }
    /* To ignore DUNLIN_ENCRYPTION would leave traffic in the clear. */
    if (strcasestr(typed, "ENCRYPT"))
        whole = "ENCRYPT";
    return nearest_is_close(&nearest) ? nearest.word : whole;
}

static int check_unknown_name(const char *name, size_t length)
{
    char typed[NAME_LIMIT];
    snprintf(typed, sizeof typed, "%.*s", (int)length, name);
    const char *intended = intended_name(typed + PREFIX_LENGTH);
    if (!intended)
        return MPI_SUCCESS;
    return fail(MPI_ERR_ARG, "%s is not a setting; did you mean " SETTING_PREFIX "%s?", typed, intended);
}

/* Takes "NAME=value". An empty value counts as none. */
static int load_variable(const char *variable)
{
    size_t length = strcspn(variable, "=");
    if (!variable[length] || !variable[length + 1])
        return MPI_SUCCESS;
    const struct setting *setting = setting_find(variable, length);
    if (!setting)
        return check_unknown_name(variable, length);
    return is_overridden[setting - setting_table] ? MPI_SUCCESS : set(setting, variable + length + 1);
}

int settings_load(void)
{
    int error = MPI_SUCCESS;
    for (char **variable = environ; variable && *variable && !error; variable++)
        if (strncmp(*variable, SETTING_PREFIX, PREFIX_LENGTH) == 0)
            error = load_variable(*variable);
    return error;
}

uint8_t settings_named_transports(void)
{
    uint8_t named = 0;
    size_t length;
    const char *word;
    for (int position = 0; settings.transports && (word = choice_at(TRANSPORT_NAMES, position, &length));
         position++)
        if (position_in(settings.transports, word, length) >= 0)
            named |= 1 << position;
    return named;
}

bool settings_port_range(struct port_range *range)
{
    return settings.ports && parse_port_range(settings.ports, range);
}

bool settings_allow_transport(const char *name)
{
    return !settings.transports || position_in(settings.transports, name, strlen(name)) >= 0;
}
