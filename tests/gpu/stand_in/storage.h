/* The contents of device memory. They lie in one sparse file, which other processes map for IPC. No offset in
 * it serves twice, so a stale mapping never sees a later allocation. */
#pragma once

#include "contexts.h"

/* Tells another process where to find them. */
struct storage_name {
    int32_t process;
    int32_t descriptor;
    uint64_t inode;
    uint64_t offset;
    uint64_t size;
};

struct storage {
    struct storage_name name;
    char *contents;
    int device;
    int references;
    bool is_imported;
};

/* With one reference, or NULL if the device is full. */
struct storage *storage_create(int device, size_t bytes);

/* With one reference, or NULL if they are freed or out of reach. */
struct storage *storage_import(const struct storage_name *name, int device);

/* False once their owner has freed them. */
bool storage_is_live(const struct storage *storage);

void storage_release(struct storage *storage);
