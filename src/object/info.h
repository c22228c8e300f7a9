/* Info objects: keys with text values, in the order in which they were first set.
 *
 * Whatever only reads an info object takes NULL, which stands for MPI_INFO_NULL, as an empty one.
 */
#pragma once

#include "api/handles.h"

struct info_entry {
    char *key; /* from malloc; the value follows it in the same block */
    const char *value;
};

struct info {
    struct object object;
    int count;
    int capacity;
    struct info_entry *entries;
};

/* Both give a live object, which may be handed to the program or kept. */
int info_create(struct info **info);
int info_copy(const struct info *info, struct info **copy);

/* Accepts NULL. */
void info_destroy(struct info *info);

/* NULL if the key is not set. The text lasts until the key is set again or deleted. */
const char *info_find(const struct info *info, const char *key);

/* Hints are advice, so a value that is missing or cannot be read gives `otherwise`. */
bool info_boolean(const struct info *info, const char *key, bool otherwise);
int64_t info_number(const struct info *info, const char *key, int64_t otherwise);

int info_set(struct info *info, const char *key, const char *value);
int info_set_boolean(struct info *info, const char *key, bool value);
int info_set_number(struct info *info, const char *key, int64_t value);

/* Sets every key of `changes`. */
int info_update(struct info *info, const struct info *changes);

/* For the end of a constructor: destroys the object after an error, and returns the error. */
int info_deliver(struct info **info, int error);

/* MPI's way to return text of any length: `*length` is the room on entry, and what is needed on return. */
void copy_text_out(const char *text, int *length, char *buffer);

/* The MPI functions. */
int info_store(struct info *info, const char *key, const char *value);
int info_delete(struct info *info, const char *key);
int info_get(struct info *info, const char *key, int length, char *value, int *flag);
int info_get_string(struct info *info, const char *key, int *length, char *value, int *flag);
int info_get_value_length(struct info *info, const char *key, int *length, int *flag);
int info_get_count(struct info *info, int *count);
int info_get_key(struct info *info, int position, char *key);
int info_free(struct info **info);
