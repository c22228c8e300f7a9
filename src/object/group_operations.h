/* Operations on groups. Each takes time in proportion to the sizes involved. */
#pragma once

#include "engine/group.h"

/* Gives the program one more handle to the group. */
struct group *group_open(struct group *group);

/* Turns a new group's one reference into the program's handle. An empty one becomes MPI_GROUP_EMPTY. */
struct group *group_publish(struct group *group, struct session *session);

/* The same in every process that knows the group. */
uint64_t group_hash(const struct group *group);

/* Counts the members of `group` that are also in `other`. */
int group_count_common(const struct group *group, const struct group *other, int *count);

int groups_require_disjoint(const struct group *one, const struct group *other);

/* The members of both, with one reference and no handle. The group whose first member precedes the other's
 * comes first, so the order of the arguments does not matter. Fails if they have a member in common. */
int group_unite(const struct group *one, const struct group *other, struct group **united);

/* The MPI functions. */
enum selection { SELECT_LISTED, SELECT_OTHERS };
enum set_operation { SET_UNION, SET_INTERSECTION, SET_DIFFERENCE };

int group_get_size(const struct group *group, int *size);
int group_get_rank(const struct group *group, int *rank);
int group_translate(const struct group *from, int count, const int *ranks, const struct group *to,
                    int *translated);
int group_compare(const struct group *left, const struct group *right, int *result);
int group_combine(enum set_operation operation, const struct group *left, const struct group *right,
                  struct group **result);
int group_select(enum selection selection, const struct group *group, int count, const int *ranks,
                 struct group **result);
int group_select_ranges(enum selection selection, const struct group *group, int count, int ranges[][3],
                        struct group **result);
int group_free(struct group **group);
