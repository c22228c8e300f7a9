#include "object/info.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "object/argument_checks.h"

int info_create(struct info **info)
{
    *info = object_create(OBJECT_INFO, sizeof **info);
    return *info ? MPI_SUCCESS : fail_no_memory("an info object");
}

int info_copy(const struct info *info, struct info **copy)
{
    int error = info_create(copy);
    return error ? error : info_deliver(copy, info_update(*copy, info));
}

void info_destroy(struct info *info)
{
    if (!info)
        return;
    for (int position = 0; position < info->count; position++)
        free(info->entries[position].key);
    free(info->entries);
    object_destroy(info);
}

int info_deliver(struct info **info, int error)
{
    if (error) {
        info_destroy(*info);
        *info = NULL;
    }
    return error;
}

static struct info_entry *find_entry(const struct info *info, const char *key)
{
    for (int position = 0; info && position < info->count; position++)
        if (strcmp(info->entries[position].key, key) == 0)
            return &info->entries[position];
    return NULL;
}

const char *info_find(const struct info *info, const char *key)
{
    const struct info_entry *entry = find_entry(info, key);
    return entry ? entry->value : NULL;
}

static bool is_blank(const char *text)
{
    return text[strspn(text, " ")] == '\0';
}

/* The standard lets a value have spaces around it. */
static bool is_word(const char *text, const char *word)
{
    text += strspn(text, " ");
    return strncasecmp(text, word, strlen(word)) == 0 && is_blank(text + strlen(word));
}

bool info_boolean(const struct info *info, const char *key, bool otherwise)
{
    const char *value = info_find(info, key);
    if (value && is_word(value, "true"))
        return true;
    if (value && is_word(value, "false"))
        return false;
    return otherwise;
}

int64_t info_number(const struct info *info, const char *key, int64_t otherwise)
{
    const char *value = info_find(info, key);
    if (!value)
        return otherwise;
    char *end;
    errno = 0;
    int64_t number = strtoll(value, &end, 10);
    return errno == 0 && end != value && is_blank(end) ? number : otherwise;
}

static struct info_entry *append_entry(struct info *info)
{
    if (info->count == info->capacity) {
        int capacity = info->capacity ? 2 * info->capacity : 8;
        struct info_entry *entries = realloc(info->entries, capacity * sizeof *entries);
        if (!entries)
            return NULL;
        info->entries = entries;
        info->capacity = capacity;
    }
    info->entries[info->count] = (struct info_entry){0};
    return &info->entries[info->count++];
}

int info_set(struct info *info, const char *key, const char *value)
{
    size_t key_size = strlen(key) + 1;
    size_t value_size = strlen(value) + 1;
    char *block = malloc(key_size + value_size);
    struct info_entry *entry = find_entry(info, key);
    if (block && !entry)
        entry = append_entry(info);
    if (!block || !entry) {
        free(block);
        return fail_no_memory("an info entry");
    }
    memcpy(block, key, key_size);
    memcpy(block + key_size, value, value_size);
    free(entry->key);
    *entry = (struct info_entry){block, block + key_size};
    return MPI_SUCCESS;
}

int info_set_boolean(struct info *info, const char *key, bool value)
{
    return info_set(info, key, value ? "true" : "false");
}

int info_set_number(struct info *info, const char *key, int64_t value)
{
    char text[sizeof "-9223372036854775808"];
    snprintf(text, sizeof text, "%" PRId64, value);
    return info_set(info, key, text);
}

int info_update(struct info *info, const struct info *changes)
{
    int error = MPI_SUCCESS;
    for (int position = 0; changes && position < changes->count && !error; position++)
        error = info_set(info, changes->entries[position].key, changes->entries[position].value);
    return error;
}

void copy_text_out(const char *text, int *length, char *buffer)
{
    if (*length > 0)
        snprintf(buffer, *length, "%s", text);
    *length = (int)strlen(text) + 1;
}

/* A key must fit a buffer of MPI_MAX_INFO_KEY bytes, which is all that MPI_Info_get_nthkey is given. */
static int check_key(const char *key)
{
    if (!key || !*key)
        return fail(MPI_ERR_INFO_KEY, "key is %s", key ? "empty" : "a null pointer");
    if (strnlen(key, MPI_MAX_INFO_KEY) == MPI_MAX_INFO_KEY)
        return fail(MPI_ERR_INFO_KEY, "key is longer than %d characters", MPI_MAX_INFO_KEY - 1);
    return MPI_SUCCESS;
}

int info_store(struct info *info, const char *key, const char *value)
{
    int error = check_key(key);
    if (error)
        return error;
    if (!value)
        return fail(MPI_ERR_INFO_VALUE, "value is a null pointer");
    if (strnlen(value, MPI_MAX_INFO_VAL + 1) > MPI_MAX_INFO_VAL)
        return fail(MPI_ERR_INFO_VALUE, "value is longer than %d characters", MPI_MAX_INFO_VAL);
    return info_set(info, key, value);
}

int info_delete(struct info *info, const char *key)
{
    int error = check_key(key);
    if (error)
        return error;
    struct info_entry *entry = find_entry(info, key);
    if (!entry)
        return fail(MPI_ERR_INFO_NOKEY, "the key \"%s\" is not set", key);
    free(entry->key);
    info->count--;
    memmove(entry, entry + 1, (info->entries + info->count - entry) * sizeof *entry);
    return MPI_SUCCESS;
}

static int look_up(const struct info *info, const char *key, const char **value, int *flag)
{
    int error = check_key(key);
    *value = error ? NULL : info_find(info, key);
    *flag = *value != NULL;
    return error;
}

int info_get(struct info *info, const char *key, int length, char *value, int *flag)
{
    const char *text;
    int error = look_up(info, key, &text, flag);
    if (text)
        snprintf(value, minimum(length, (int64_t)strlen(text)) + 1, "%s", text);
    return error;
}

int info_get_string(struct info *info, const char *key, int *length, char *value, int *flag)
{
    const char *text = NULL;
    int error = check_natural(*length, "buflen");
    if (!error)
        error = check_array(value, *length, "value");
    if (!error)
        error = look_up(info, key, &text, flag);
    if (text)
        copy_text_out(text, length, value);
    return error;
}

int info_get_value_length(struct info *info, const char *key, int *length, int *flag)
{
    const char *text;
    int error = look_up(info, key, &text, flag);
    if (text)
        *length = (int)strlen(text);
    return error;
}

int info_get_count(struct info *info, int *count)
{
    *count = info->count;
    return MPI_SUCCESS;
}

int info_get_key(struct info *info, int position, char *key)
{
    if (position >= info->count)
        return fail(MPI_ERR_ARG, "n is %d, but the info object has %d keys", position, info->count);
    snprintf(key, MPI_MAX_INFO_KEY, "%s", info->entries[position].key);
    return MPI_SUCCESS;
}

int info_free(struct info **info)
{
    if (object_index(*info) == INFO_ENV)
        return fail(MPI_ERR_INFO, "MPI_INFO_ENV cannot be freed");
    info_destroy(*info);
    *info = NULL;
    return MPI_SUCCESS;
}
