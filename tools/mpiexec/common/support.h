/* Allocation, strings, string lists and byte queues for mpiexec. Running out of memory exits. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/clock.h"
#include "wire/codec.h"

enum { STATUS_FAILURE = 1, STATUS_USAGE = 2, STATUS_TIMEOUT = 124, STATUS_SIGNAL = 128 };
enum { RANK_LIMIT = 1 << 24 };

/* Prints "mpiexec: TEXT" and exits. */
_Noreturn void quit(int status, const char *format, ...) PRINTF_LIKE(2);

/* Has quit call the function first. */
void before_quit(void (*notify)(int status, const char *text));

/* Quits, with errno's text after "cannot ACTION", unless the step succeeded. */
void require(bool succeeded, const char *action);

void *allocate(size_t count, size_t size);

/* Adds a zeroed element at index `count`. The array must have been allocated by this function alone. */
void *grow(void *array, size_t count, size_t size);

char *format_text(const char *format, ...) PRINTF_LIKE(1);

/* Prefixes an error message with its context and a colon, and frees the old message. NULL stays NULL. */
char *explain(char *problem, const char *format, ...) PRINTF_LIKE(2);

/* NULL for NULL or an empty text. */
char *copy_unless_empty(const char *text);

/* A stream whose bytes are in `*text`, from malloc, once it is closed. */
FILE *text_open(char **text);
void text_close(FILE *stream);

bool starts_with(const char *text, const char *prefix);

/* Whether the word is one of those in the list, which has spaces or commas between them. */
bool is_among(const char *word, const char *list);

/* Editors on Windows put that mark before UTF-8. */
const char *skip_byte_order_mark(const char *text);

/* Whether the whole text is a decimal number within the bounds. */
bool parse_integer(const char *text, int least, int greatest, int *value);

/* A list that owns its texts. `items` ends with NULL, or is NULL while the list is empty. */
struct words {
    char **items;
    int count;
};

void words_take(struct words *words, char *text);
void words_add(struct words *words, const char *text);
void words_free(struct words *words);
void put_words(struct writer *writer, const struct words *words);
struct words get_words(struct reader *reader);

/* For lists of "NAME=VALUE". Assigning replaces an earlier value. A name ends at any "=". */
void words_assign(struct words *words, const char *assignment);
void words_assign_all(struct words *words, const struct words *assignments);
void words_set(struct words *words, const char *name, const char *value);
const char *words_value(const struct words *words, const char *name);

/* The environment, without the variables that start with one of the prefixes, whose list ends with NULL. */
struct words environment_without(const char *const *prefixes);

/* A FIFO of bytes. They are added through `writer`. */
struct queue {
    struct writer writer;
    size_t start;
};

struct reader queue_contents(const struct queue *queue);
void queue_drop(struct queue *queue, size_t length);
void queue_free(struct queue *queue);

static inline bool has_passed(int64_t deadline, int64_t now)
{
    return deadline != FOREVER && deadline <= now;
}

/* Visits the elements of a list whose struct has a member `link`. The current one may be removed. */
#define FOR_EACH(type, element, list)                                                                        \
    for (type *element = LIST_ELEMENT(type, (list)->first), *element##_next;                                 \
         element && (element##_next = LIST_ELEMENT(type, element->link.next), true);                         \
         element = element##_next)
#define LIST_ELEMENT(type, pointer) ((pointer) ? CONTAINER_OF(pointer, type, link) : NULL)
