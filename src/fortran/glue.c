#include "fortran/glue.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Marks a string that C has not written. It is not valid UTF-8, so no result equals it. */
static const char unwritten[] = "\xff";

static int make_error_code(int error_class, const char *reason)
{
    int code;
    if (PMPI_Add_error_code(error_class, &code) != MPI_SUCCESS ||
        PMPI_Add_error_string(code, reason) != MPI_SUCCESS)
        return error_class;
    return code;
}

int fortran_raise(int error_class, const char *reason)
{
    int code = make_error_code(error_class, reason);
    PMPI_Comm_call_errhandler(MPI_COMM_SELF, code);
    return code;
}

void glue_fail(struct glue *glue, int error_class, const char *reason)
{
    if (glue->error)
        return;
    char text[MPI_MAX_ERROR_STRING];
    snprintf(text, sizeof text, "%s: %s", glue->function, reason);
    glue->error = make_error_code(error_class, text);
    if (glue->owner_kind == OWNER_NONE)
        PMPI_Comm_call_errhandler(MPI_COMM_SELF, glue->error);
    else if (glue->owner_kind == OWNER_COMM)
        PMPI_Comm_call_errhandler(PMPI_Comm_fromint(glue->owner), glue->error);
    else if (glue->owner_kind == OWNER_WIN)
        PMPI_Win_call_errhandler(PMPI_Win_fromint(glue->owner), glue->error);
    else if (glue->owner_kind == OWNER_FILE)
        PMPI_File_call_errhandler(PMPI_File_fromint(glue->owner), glue->error);
    else if (glue->owner_kind == OWNER_SESSION)
        PMPI_Session_call_errhandler(PMPI_Session_fromint(glue->owner), glue->error);
}

void glue_clean_up(struct cleanup *cleanups)
{
    while (cleanups) {
        struct cleanup *next = cleanups->next;
        if (cleanups->end)
            cleanups->end(cleanups);
        else
            free(cleanups);
        cleanups = next;
    }
}

void *glue_defer(struct glue *glue, size_t size, void (*end)(struct cleanup *cleanup))
{
    struct cleanup *cleanup = glue->error ? NULL : malloc(size);
    if (cleanup) {
        *cleanup = (struct cleanup){glue->cleanups, end};
        glue->cleanups = cleanup;
    } else {
        glue_fail(glue, MPI_ERR_NO_MEM, "out of memory for converting Fortran's arguments");
    }
    return cleanup;
}

void *glue_take(struct glue *glue, int64_t count, size_t size)
{
    size_t bytes = round_up(maximum(count, 1) * (int64_t)size, sizeof(struct cleanup));
    if (bytes <= GLUE_MEMORY - glue->used) {
        glue->used += bytes;
        return glue->memory + glue->used - bytes;
    }
    struct cleanup *block = glue_defer(glue, sizeof *block + bytes, NULL);
    return block ? block + 1 : NULL;
}

MPI_Aint *glue_widen(struct glue *glue, const int *values, int count)
{
    MPI_Aint *wide = glue_take(glue, count, sizeof *wide);
    for (int index = 0; wide && index < count; index++)
        wide[index] = values[index];
    return wide;
}

static size_t trimmed_length(const char *text, size_t length)
{
    while (length > 0 && text[length - 1] == ' ')
        length--;
    return length;
}

char *glue_string(struct glue *glue, const char *text, size_t length, bool keeps_indent)
{
    length = trimmed_length(text, length);
    for (; !keeps_indent && length > 0 && *text == ' '; length--)
        text++;
    char *copy = glue_take(glue, (int64_t)length + 1, 1);
    if (copy) {
        memcpy(copy, text, length);
        copy[length] = '\0';
    }
    return copy;
}

static char **convert_list(struct glue *glue, const char *texts, size_t length, size_t stride, int count)
{
    char **list = glue_take(glue, (int64_t)maximum(count, 0) + 1, sizeof(char *));
    if (!list)
        return NULL;
    for (int index = 0; index < count; index++)
        list[index] = glue_string(glue, texts + index * stride, length, false);
    list[maximum(count, 0)] = NULL;
    return list;
}

static char **convert_arguments(struct glue *glue, const char *texts, size_t length, size_t stride)
{
    int count = 0;
    while (trimmed_length(texts + count * stride, length) > 0)
        count++;
    return convert_list(glue, texts, length, stride, count);
}

char **glue_strings(struct glue *glue, const char *texts, size_t length, int count)
{
    return convert_list(glue, texts, length, length, count);
}

char **glue_argv(struct glue *glue, const char *texts, size_t length)
{
    return IS_SENTINEL(texts, ARGV_NULL) ? MPI_ARGV_NULL : convert_arguments(glue, texts, length, length);
}

/* The array is texts(command, argument). */
char ***glue_argvs(struct glue *glue, const char *texts, size_t length, int count)
{
    char ***lists = IS_SENTINEL(texts, ARGVS_NULL) ? MPI_ARGVS_NULL : glue_take(glue, count, sizeof(char **));
    for (int command = 0; lists && command < count; command++)
        lists[command] = convert_arguments(glue, texts + command * length, length, count * length);
    return lists;
}

void out_string_prepare(struct out_string *string)
{
    memcpy(string->text, unwritten, sizeof unwritten);
}

void out_string_copy_back(const struct out_string *string, char *text, size_t length)
{
    if (strcmp(string->text, unwritten) == 0)
        return;
    size_t used = strnlen(string->text, length);
    memcpy(text, string->text, used);
    memset(text + used, ' ', length - used);
}

bool fortran_is_root(int comm, int root)
{
    int rank;
    return PMPI_Comm_rank(PMPI_Comm_fromint(comm), &rank) == MPI_SUCCESS && rank == root;
}

int fortran_count_targets(int comm)
{
    int is_inter = false;
    int count = 0;
    if (PMPI_Comm_test_inter(PMPI_Comm_fromint(comm), &is_inter) == MPI_SUCCESS)
        (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(PMPI_Comm_fromint(comm), &count);
    return count;
}

int fortran_count_neighbors(int comm, bool are_destinations)
{
    MPI_Comm handle = PMPI_Comm_fromint(comm);
    int topology = MPI_UNDEFINED;
    PMPI_Topo_test(handle, &topology);
    if (topology == MPI_DIST_GRAPH) {
        int sources = 0;
        int destinations = 0;
        int is_weighted;
        PMPI_Dist_graph_neighbors_count(handle, &sources, &destinations, &is_weighted);
        return are_destinations ? destinations : sources;
    }
    int dimensions;
    if (topology == MPI_CART && PMPI_Cartdim_get(handle, &dimensions) == MPI_SUCCESS)
        return 2 * dimensions;
    int rank;
    int count = 0;
    if (topology == MPI_GRAPH && PMPI_Comm_rank(handle, &rank) == MPI_SUCCESS)
        PMPI_Graph_neighbors_count(handle, rank, &count);
    return count;
}
