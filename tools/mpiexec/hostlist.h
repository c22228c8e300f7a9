/* Lists of hosts, as options, host files and Slurm give them. Nothing here does I/O or looks a name up.
 *
 * Each parser adds to the list, and returns NULL or what is wrong, from malloc. A name that gets in holds no
 * character that ssh or a shell would act on, and does not start with a dash.
 */
#pragma once

#include "support.h"

struct host_entry {
    char *name;
    int slots;
    bool is_repeat; /* an earlier entry has the same name */
};

struct host_list {
    struct host_entry *entries;
    int count;
    void *names; /* a tree (tsearch) of the entries' names */
};

/* As in "node1,node2:4". */
char *host_list_parse(struct host_list *list, const char *text);

char *host_list_parse_file(struct host_list *list, const char *text, size_t length);

/* As in "node[01-03,7],gpu1" and "4(x4),8". The second may be NULL. */
char *host_list_parse_slurm(struct host_list *list, const char *nodes, const char *tasks);

void host_list_free(struct host_list *list);
