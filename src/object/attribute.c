/* A callback may do anything to the attributes of its object, so no position in a list is kept across one. */
#include "object/attribute.h"

#include <stdlib.h>

#include "base/library_lock.h"
#include "object/integer_handles.h"

/* Above the predefined keyvals. */
enum { FIRST_KEYVAL = 1024 };

struct keyval {
    int number;
    enum object_kind kind;
    bool is_freed;
    int64_t references; /* the program's, until it is freed, and one for each attribute */
    any_function *copy;
    any_function *delete_function;
    void *extra_state;
};

/* A list, the newest first. */
struct attributes {
    struct attributes *next;
    struct keyval *keyval;
    void *value;
    bool is_being_deleted; /* its callback is running; whoever started that removes it */
};

static struct registry keyvals;

static const char *noun_of(enum object_kind kind)
{
    return kind == OBJECT_COMM ? "communicators" : kind == OBJECT_WIN ? "windows" : "datatypes";
}

static int find_keyval(enum object_kind kind, int number, struct keyval **keyval)
{
    *keyval = registry_find(&keyvals, (int64_t)number - FIRST_KEYVAL);
    if (number == MPI_KEYVAL_INVALID)
        return fail(MPI_ERR_KEYVAL, "the keyval is MPI_KEYVAL_INVALID");
    if (!*keyval)
        return fail(MPI_ERR_KEYVAL, "keyval %d is predefined, freed, or was never created", number);
    if ((*keyval)->kind != kind)
        return fail(MPI_ERR_KEYVAL, "keyval %d was made for %s, not for %s", number, noun_of((*keyval)->kind),
                    noun_of(kind));
    return MPI_SUCCESS;
}

static void keyval_release(struct keyval *keyval)
{
    if (--keyval->references == 0)
        registry_remove(&keyvals, keyval->number - FIRST_KEYVAL);
}

int keyval_create(enum object_kind kind, any_function *copy, any_function *delete_function, void *extra_state,
                  int *keyval)
{
    struct keyval created = {.number = FIRST_KEYVAL + keyvals.count,
                             .kind = kind,
                             .references = 1,
                             .copy = copy,
                             .delete_function = delete_function,
                             .extra_state = extra_state};
    int position;
    int error = registry_add(&keyvals, &created, sizeof created, "a keyval", &position);
    *keyval = error ? MPI_KEYVAL_INVALID : created.number;
    return error;
}

/* Libraries free a keyval from its own delete callback, so it may be freed again while attributes have it. */
int keyval_free(enum object_kind kind, int *keyval)
{
    struct keyval *found;
    int error = find_keyval(kind, *keyval, &found);
    if (error)
        return error;
    if (!found->is_freed) {
        found->is_freed = true;
        keyval_release(found);
    }
    *keyval = MPI_KEYVAL_INVALID;
    return MPI_SUCCESS;
}

static int explain_callback(int code, const char *purpose, const struct keyval *keyval)
{
    return code ? fail(code, "the %s callback of keyval %d failed", purpose, keyval->number) : MPI_SUCCESS;
}

/* The predefined callbacks of all kinds have the same values. */
static int call_copy(void *object, const struct keyval *keyval, void *value, void **copy, int *flag)
{
    *copy = value;
    *flag = keyval->copy == (any_function *)MPI_COMM_DUP_FN;
    if (*flag || keyval->copy == (any_function *)MPI_COMM_NULL_COPY_FN)
        return MPI_SUCCESS;
    uintptr_t handle = abi_handle(keyval->kind, object_index(object));
    struct caller outer = callback_begin();
    int code = keyval->kind == OBJECT_COMM
                   ? ((MPI_Comm_copy_attr_function *)keyval->copy)((MPI_Comm)handle, keyval->number,
                                                                   keyval->extra_state, value, copy, flag)
                   : ((MPI_Type_copy_attr_function *)keyval->copy)((MPI_Datatype)handle, keyval->number,
                                                                   keyval->extra_state, value, copy, flag);
    callback_end(outer);
    return explain_callback(code, "copy", keyval);
}

static int call_delete(void *object, const struct keyval *keyval, void *value)
{
    any_function *function = keyval->delete_function;
    if (function == (any_function *)MPI_COMM_NULL_DELETE_FN)
        return MPI_SUCCESS;
    uintptr_t handle = abi_handle(keyval->kind, object_index(object));
    void *state = keyval->extra_state;
    int code;
    struct caller outer = callback_begin();
    if (keyval->kind == OBJECT_COMM)
        code = ((MPI_Comm_delete_attr_function *)function)((MPI_Comm)handle, keyval->number, value, state);
    else if (keyval->kind == OBJECT_WIN)
        code = ((MPI_Win_delete_attr_function *)function)((MPI_Win)handle, keyval->number, value, state);
    else
        code =
            ((MPI_Type_delete_attr_function *)function)((MPI_Datatype)handle, keyval->number, value, state);
    callback_end(outer);
    return explain_callback(code, "delete", keyval);
}

static struct attributes *find(struct attributes *list, const struct keyval *keyval)
{
    while (list && list->keyval != keyval)
        list = list->next;
    return list;
}

static int push(struct attributes **slot, struct keyval *keyval, void *value)
{
    struct attributes *attribute = malloc(sizeof *attribute);
    if (!attribute)
        return fail_no_memory("an attribute");
    *attribute = (struct attributes){.next = *slot, .keyval = keyval, .value = value};
    keyval->references++;
    *slot = attribute;
    return MPI_SUCCESS;
}

static void drop(struct attributes **slot, struct attributes *attribute)
{
    while (*slot != attribute)
        slot = &(*slot)->next;
    *slot = attribute->next;
    keyval_release(attribute->keyval);
    free(attribute);
}

/* Drops the attribute, if any, unless its callback fails. */
static int erase(void *object, struct attributes **slot, struct attributes *attribute)
{
    if (!attribute || attribute->is_being_deleted)
        return MPI_SUCCESS;
    attribute->is_being_deleted = true;
    int error = call_delete(object, attribute->keyval, attribute->value);
    attribute->is_being_deleted = false;
    if (!error)
        drop(slot, attribute);
    return error;
}

int attribute_set(void *object, struct attributes **slot, int keyval, void *value)
{
    struct keyval *found;
    int error = find_keyval(object_kind(object), keyval, &found);
    if (error)
        return error;
    found->references++; /* the old attribute may hold the last reference */
    error = erase(object, slot, find(*slot, found));
    if (!error)
        error = push(slot, found, value);
    keyval_release(found);
    return error;
}

int attribute_get(const void *object, struct attributes *const *slot, int keyval, void *value, int *flag)
{
    struct keyval *found;
    int error = find_keyval(object_kind(object), keyval, &found);
    if (error)
        return error;
    const struct attributes *attribute = find(*slot, found);
    *flag = attribute != NULL;
    if (attribute)
        *(void **)value = attribute->value;
    return MPI_SUCCESS;
}

int attribute_delete(void *object, struct attributes **slot, int keyval)
{
    struct keyval *found;
    int error = find_keyval(object_kind(object), keyval, &found);
    return error ? error : erase(object, slot, find(*slot, found));
}

/* `original` is NULL if an earlier callback has deleted it. */
static int copy_one(void *object, const struct attributes *original, struct attributes **copy_slot)
{
    if (!original)
        return MPI_SUCCESS;
    struct keyval *keyval = original->keyval;
    void *value;
    int flag;
    int error = call_copy(object, keyval, original->value, &value, &flag);
    if (!error && flag)
        error = push(copy_slot, keyval, value);
    return error;
}

static void clear_despite_errors(void *object, struct attributes **slot)
{
    while (*slot)
        if (erase(object, slot, *slot) != MPI_SUCCESS)
            drop(slot, *slot);
}

/* Iterates over a private list of the keyvals, since a callback may change the object's own list. */
int attributes_copy(void *object, struct attributes *const *slot, void *copy, struct attributes **copy_slot)
{
    struct attributes *oldest_first = NULL;
    int error = MPI_SUCCESS;
    for (const struct attributes *each = *slot; each && !error; each = each->next)
        error = push(&oldest_first, each->keyval, NULL);
    while (oldest_first) {
        if (!error)
            error = copy_one(object, find(*slot, oldest_first->keyval), copy_slot);
        drop(&oldest_first, oldest_first);
    }
    if (error)
        clear_despite_errors(copy, copy_slot);
    return error;
}

int attributes_clear(void *object, struct attributes **slot)
{
    int error = MPI_SUCCESS;
    while (*slot && !error) {
        if ((*slot)->is_being_deleted)
            return fail(MPI_ERR_OTHER,
                        "an object cannot be freed by the delete callback of its own attribute");
        error = erase(object, slot, *slot);
    }
    return error;
}
