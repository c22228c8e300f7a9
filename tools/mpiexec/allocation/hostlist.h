/* Lists of hosts, as options, host files and schedulers give them. Nothing here does I/O or looks a name up.
 *
 * Each parser adds to the list, and returns NULL or an error message from malloc. A name that gets in holds
 * no character that ssh or a shell would act on, and does not start with a dash.
 */
#pragma once

#include "mpiexec/common/support.h"

#define BLANKS " \t\r"
#define NAMES_NO_HOST "it names no host"

/* What a host has one slot for, where Open MPI's rule makes that depend on its hardware. */
enum slot_unit { SLOTS_COUNTED, SLOT_PER_HWTHREAD, SLOT_PER_CORE, SLOT_PER_NUMA, SLOT_PER_SOCKET };

struct host_entry {
    char *name;
    int slots;
    enum slot_unit slot_unit; /* unless it is SLOTS_COUNTED, `slots` is 1 until the topology is known */
    bool is_bare;             /* no number of slots was given */
    int merged_lines;         /* of the file, after its first */
    int max_slots;            /* the most ranks that it may get, or 0 for any number */
    char *user;               /* for the remote shell, or NULL */
    int port;                 /* likewise, or 0 */
    int scheduler_index;      /* Slurm's component number, or Flux's rank */
    bool is_repeat;           /* an earlier entry has the same name */
};

struct host_list {
    struct host_entry *entries;
    int count;
    void *names; /* a tree (tsearch) of the entries' names */
};

/* The slots are a number as text. NULL is an error. */
char *host_list_add(struct host_list *list, const char *name, const char *slots);

/* As in "node1,node2:4". */
char *host_list_parse(struct host_list *list, const char *text);

typedef char *host_line_parser(struct host_list *list, char *line);

/* A line of a host file: HOST or HOST:N, then any of slots=N, max_slots=N, user=NAME and port=N. */
char *host_list_parse_line(struct host_list *list, char *line);

/* Gives the parser each line of a file, without its comment. */
char *host_list_parse_lines(struct host_list *list, const char *text, size_t length,
                            host_line_parser *parse_line);

/* As in "node[01-03,7],gpu1" and "4(x4),8". The second may be NULL. */
char *host_list_parse_ranges(struct host_list *list, const char *nodes, const char *tasks);

/* Reads "7" or "1-3", and moves past it. */
bool parse_range(const char **text, int *first, int *last);

/* The first entry with this name. Failing that, the only host whose name differs just by the domain.
 * Otherwise NULL. */
const struct host_entry *host_list_find(const struct host_list *list, const char *name);

/* Adds a copy of another list's entry, and returns it. */
struct host_entry *host_list_add_copy(struct host_list *list, const struct host_entry *entry);

void host_list_remove_first(struct host_list *list);
void host_list_free(struct host_list *list);
