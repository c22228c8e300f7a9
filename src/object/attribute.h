/* The attributes that a program caches on communicators, datatypes and windows, and their keyvals.
 *
 * Such an object keeps a `struct attributes *`, NULL at first, and passes its address as `slot`. `object` is
 * the communicator, datatype or window itself. Whatever runs a callback gives up the lock meanwhile.
 */
#pragma once

#include "api/handles.h"

struct attributes;

/* The callbacks have the types that belong to the kind, or are the predefined ones. */
int keyval_create(enum object_kind kind, any_function *copy, any_function *delete_function, void *extra_state,
                  int *keyval);
int keyval_free(enum object_kind kind, int *keyval);

/* All three reject a predefined keyval, so the caller must look those up first. `value` in attribute_get is
 * the address of the program's pointer. */
int attribute_set(void *object, struct attributes **slot, int keyval, void *value);
int attribute_get(const void *object, struct attributes *const *slot, int keyval, void *value, int *flag);
int attribute_delete(void *object, struct attributes **slot, int keyval);

/* Runs the copy callbacks for a duplicate, which must be live. After an error it has no attributes. */
int attributes_copy(void *object, struct attributes *const *slot, void *copy, struct attributes **copy_slot);

/* Deletes all, the newest first; the object must still be live. A callback that fails stops this, and its
 * attribute and the older ones stay, as should the object. */
int attributes_clear(void *object, struct attributes **slot);
