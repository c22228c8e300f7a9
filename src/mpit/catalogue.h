/* The look-ups by index and name that MPI_T's variables, events and categories share. Each check and look-up
 * here fails first if MPI_T is not initialized. */
#pragma once

#include "base/list.h"
#include "mpit/mpit.h"

/* Stores a result unless the caller passed NULL for it. */
#define STORE(pointer, value) ((pointer) ? (void)(*(pointer) = (value)) : (void)0)

struct item_label {
    const char *name;
    const char *description;
};

/* The items of one kind, numbered from 0. */
struct catalogue {
    int count;
    struct item_label (*label_at)(int index);
};

/* Names separated by "|". The value of each is its position. */
struct enumeration {
    const char *name;
    const char *words;
};

/* Copies `length` characters, or as many as fit. The length that comes back is that of the whole text with
 * its null character. */
void tool_text_copy(struct tool_text out, const char *text, size_t length);

int tool_check_initialized(void);
int catalogue_check(const struct catalogue *catalogue, int index);
int catalogue_describe(const struct catalogue *catalogue, int index, struct tool_labels labels);

/* A handle is the address of its object, which starts with a link, and is valid while that is in the list. */
int tool_check_member(const struct list *list, const void *handle, int error);

/* The enumeration of a setting's choices, or with an index of SETTING_COUNT, that of the event's elements. */
MPI_T_enum enumeration_handle(int index);
extern INTERNAL const struct enumeration event_elements;

/* For the last MPI_T_finalize. */
void pvar_sessions_free_all(void);
void registrations_free_all(void);
