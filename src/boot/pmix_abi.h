/* The part of the ABI of libpmix.so.2 that Dunlin uses, which releases 4 to 6 share. It lets a build without
 * pmix.h join a PMIx job. A test compares it with that header. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { X_SCOPE_GLOBAL = 3 };
enum { X_TYPE_BOOL = 1, X_TYPE_STRING = 3, X_TYPE_UINT32 = 14 };

#define X_RANK_WILDCARD (UINT32_MAX - 1)
#define X_KEY_JOB_SIZE "pmix.job.size"
#define X_KEY_UNIVERSE_SIZE "pmix.univ.size"
#define X_KEY_APP_NUMBER "pmix.appnum"
#define X_KEY_COLLECT_DATA "pmix.collect"

struct x_process {
    char job[256];
    uint32_t rank;
};

struct x_value {
    uint16_t type;
    union {
        bool flag;
        const char *string;
        uint32_t uint32;
        void *largest[3];
    };
};

struct x_info {
    char key[512];
    uint32_t flags;
    struct x_value value;
};

/* Each that returns a number returns zero for success. */
struct x_functions {
    int (*Init)(struct x_process *self, struct x_info *info, size_t info_count);
    int (*Finalize)(const struct x_info *info, size_t info_count);
    int (*Abort)(int status, const char *message, struct x_process *processes, size_t count);
    int (*Put)(uint8_t scope, const char *key, struct x_value *value);
    int (*Commit)(void);
    int (*Fence)(const struct x_process *processes, size_t count, const struct x_info *info,
                 size_t info_count);
    int (*Get)(const struct x_process *process, const char *key, const struct x_info *info, size_t info_count,
               struct x_value **value);
    const char *(*Error_string)(int status);
};
