/* An open file, and the MPI functions that manage one. Every rank has a descriptor of its own. */
#pragma once

#include <pthread.h>

#include "engine/request.h"
#include "io/filesystem.h"
#include "io/view.h"

struct file_hints {
    bool may_aggregate;
    int chunk;       /* the bytes of the file that an aggregator handles at a time */
    int aggregators; /* at most */
    int permissions;
};

enum { AGGREGATOR_LIMIT = 64 };

struct file {
    struct owner owner;
    struct comm *comm; /* private */
    char *name;        /* as the program gave it */
    char *delete_path; /* of a file that is deleted on close */
    int descriptor;
    int mode;
    bool is_regular;
    bool is_pipe;     /* opened for sequential access, and unable to seek */
    bool is_mappable; /* a store into a mapping changes those bytes alone; see strided_write.h */
    bool is_atomic;
    _Atomic bool needs_sync;
    _Atomic int loss_errno;     /* why earlier writes may be lost, for the next flush to report */
    _Atomic int64_t size_limit; /* see disk_prepare_write */
    int64_t unlimited_end;
    struct file_hints hints;
    struct view view;
    int64_t least_run_bytes; /* of the views of all ranks */

    /* Both pointers count etypes. */
    int64_t pointer;
    _Atomic int64_t *shared_pointer; /* NULL where it takes a request to rank 0 */
    _Atomic int64_t private_shared_pointer;
    int64_t heap_offset;          /* of the shared pointer, or zero */
    bool orders_by_turns;         /* the file is a pipe on rank 0, so offsets cannot put accesses in order */
    struct list pointer_requests; /* that rank 0 has yet to answer */

    /* See consistency.h. */
    struct filesystem filesystem;
    enum coherence weakest_coherence; /* of all ranks */
    _Atomic bool is_direct;
    _Atomic bool has_stale_size; /* this host sees a smaller size than another has seen */
    bool always_locks;
    bool lacks_locks;
    /* The threads of a process share the descriptor, so its locks don't keep them apart. */
    pthread_mutex_t lock_mutex;

    int pending;           /* accesses that have started and are not complete */
    struct list exchanges; /* that may yet send messages, oldest first */
    int unreported_error;  /* of an access whose request was freed */
    struct request *split;
    int split_flags;
};

static inline bool file_is_writable(const struct file *file)
{
    return !(file->mode & MPI_MODE_RDONLY);
}

int file_check_writable(const struct file *file);

/* Fails for a file that was opened with MPI_MODE_SEQUENTIAL. */
int file_check_seekable(const struct file *file);

/* Blocks until no access of this process is pending. The next write then reads `ulimit -f` afresh. */
void file_quiesce(struct file *file);

/* The default hints, and those of `info` on top of the present ones. */
void hints_reset(struct file *file);

int file_open(struct comm *comm, const char *name, int mode, const struct info *info, struct file **file);
int file_close(struct file **handle);
int file_delete(const char *name);
int file_register_datarep(const char *name, any_function *read, any_function *write,
                          MPI_Datarep_extent_function *get_extent, void *state, bool is_large);

int file_get_size(struct file *file, int64_t *size);
int file_set_size(struct file *file, int64_t size);
int file_preallocate(struct file *file, int64_t size);
int file_sync(struct file *file);
int file_get_group(struct file *file, struct group **group);
int file_get_mode(struct file *file, int *mode);
int file_get_atomicity(struct file *file, int *flag);
int file_set_atomicity(struct file *file, int flag);
int file_get_info(struct file *file, struct info **info);
int file_set_info(struct file *file, const struct info *info);

int file_set_view(struct file *file, int64_t displacement, struct datatype *etype, struct datatype *filetype,
                  const char *datarep, const struct info *info);
int file_get_view(struct file *file, int64_t *displacement, struct datatype **etype,
                  struct datatype **filetype, char *datarep);
int file_get_type_extent(struct file *file, struct datatype *datatype, int64_t *extent);
int file_get_byte_offset(struct file *file, int64_t offset, int64_t *displacement);
