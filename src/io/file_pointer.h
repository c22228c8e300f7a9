/* The file pointers. The shared one is an atomic in the shared heap if all ranks are on one host. Otherwise
 * rank 0 holds it, and the others ask by packet. */
#pragma once

#include "io/file.h"

/* Collective. Starts both pointers at rank 0's individual one. The ranks must then pass a barrier before they
 * use the shared one, and another before they close it. */
int pointer_open(struct file *file);
void pointer_close(struct file *file);

/* A fetch-and-add on the shared pointer. It must not move until pointer_request_finish. */
struct pointer_request {
    struct link link;
    struct file *file;
    bool has_reply;
    int64_t offset;
};

/* Starts to advance the shared pointer. After an error there is no request to finish. */
int pointer_advance(struct file *file, int64_t etypes, struct pointer_request *request);

/* Whether the request has its reply, or will never get one. */
bool pointer_request_is_complete(const struct pointer_request *request);

/* Ends a complete request, and gives the shared pointer as it was before it advanced. */
int pointer_request_finish(struct pointer_request *request, int64_t *offset);

/* Collective. Advances the shared pointer for each rank in turn, and gives this rank's offset. */
int pointer_advance_together(struct file *file, int64_t etypes, int64_t *offset);

/* Collective, after a barrier. Rank 0's arguments count. */
int pointer_set_together(struct file *file, int64_t offset, int whence);

int file_seek(struct file *file, int64_t offset, int whence);
int file_seek_shared(struct file *file, int64_t offset, int whence);
int file_get_position(struct file *file, int64_t *offset);
int file_get_position_shared(struct file *file, int64_t *offset);
