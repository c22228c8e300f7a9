/* An intrusive doubly linked list. All zeros is an empty list. */
#pragma once

#include "os/compiler.h"

struct link {
    struct link *next;
    struct link *previous;
};

struct list {
    struct link *first;
    struct link *last;
};

static inline void list_append(struct list *list, struct link *link)
{
    link->next = NULL;
    link->previous = list->last;
    if (list->last)
        list->last->next = link;
    else
        list->first = link;
    list->last = link;
}

static inline void list_remove(struct list *list, struct link *link)
{
    if (link->previous)
        link->previous->next = link->next;
    else
        list->first = link->next;
    if (link->next)
        link->next->previous = link->previous;
    else
        list->last = link->previous;
}
