/* The MPI functions of one-sided communication. */
#pragma once

#include "engine/request.h"

/* window_create.c */
int window_create(void *base, int64_t size, int64_t unit, const struct info *info, struct comm *comm,
                  struct win **win);
int window_create_dynamic(const struct info *info, struct comm *comm, struct win **win);
int window_allocate(int flavor, int64_t size, int64_t unit, const struct info *info, struct comm *comm,
                    void *base, struct win **win);
int window_free(struct win **win);

/* alloc_attach.c */
int memory_allocate(int64_t size, const struct info *info, void *base);
int memory_free(void *base);
int window_attach(struct win *win, void *base, int64_t size);
int window_detach(struct win *win, const void *base);
int window_shared_query(const struct win *win, int rank, MPI_Aint *size, int64_t *unit, void *base);

/* The alignment that mpi_minimum_memory_alignment asks for, and at least a cache line. */
int64_t memory_alignment(const struct info *info);

/* properties.c */

/* Sets the hints of a new window, with those that describe its memory. */
int window_start_hints(struct win *win, const struct info *info, bool is_contiguous);

int window_get_group(const struct win *win, struct group **group);
int window_set_name(struct win *win, const char *name);
int window_get_name(const struct win *win, char *name, int *length);
int window_set_info(struct win *win, const struct info *info);
int window_get_info(const struct win *win, struct info **info);
int window_get_attribute(struct win *win, int keyval, void *value, int *flag);

/* put_get_accumulate.c */

/* The target buffer of an operation, unchecked. */
struct target_buffer {
    int rank;
    int64_t displacement;
    int64_t count;
    struct datatype *datatype;
};

#define TARGET_BUFFER(rank, displacement, count, datatype)                                                   \
    (&(const struct target_buffer){rank, displacement, count, datatype})

struct operation;

/* Does a checked operation on memory that is mapped in this process. */
int window_apply_mapped(struct win *win, int rank, const struct operation *operation);

/* `request` is NULL except in MPI_Rput and the other request-based calls. */
int window_put(struct win *win, const struct target_buffer *target_buffer, const struct buffer *origin,
               struct request **request);
int window_get(struct win *win, const struct target_buffer *target_buffer, const struct buffer *origin,
               struct request **request);
int window_accumulate(struct win *win, const struct target_buffer *target_buffer, const struct buffer *origin,
                      const struct op *op, struct request **request);

/* The origin buffer comes unchecked, since MPI_NO_OP ignores it. */
int window_get_accumulate(struct win *win, const struct target_buffer *target_buffer, const void *origin,
                          int64_t count, MPI_Datatype datatype, const struct buffer *result,
                          const struct op *op, struct request **request);
int window_fetch_and_op(const void *origin, void *result, MPI_Datatype datatype, int rank,
                        int64_t displacement, MPI_Op op, struct win *win);
int window_compare_and_swap(const void *origin, const void *compare, void *result, struct datatype *datatype,
                            int rank, int64_t displacement, struct win *win);

/* active_target.c */
int window_fence(int assertions, struct win *win);
int window_post(const struct group *group, int assertions, struct win *win);
int window_start(const struct group *group, int assertions, struct win *win);
int window_complete(struct win *win);
int window_wait(struct win *win);
int window_test(struct win *win, int *flag);

/* passive_target.c */
enum completion { COMPLETE_AT_ORIGIN, COMPLETE_AT_TARGET };

int window_lock(int type, int rank, int assertions, struct win *win);
int window_unlock(int rank, struct win *win);
int window_lock_all(int assertions, struct win *win);
int window_unlock_all(struct win *win);
int window_flush(int rank, struct win *win, enum completion completion);
int window_flush_all(struct win *win, enum completion completion);
int window_sync(struct win *win);
