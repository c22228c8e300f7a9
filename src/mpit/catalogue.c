#include "mpit/catalogue.h"

#include <string.h>

void tool_text_copy(struct tool_text out, const char *text, size_t length)
{
    if (out.length && out.buffer && *out.length > 0) {
        size_t copied = minimum((int64_t)length, *out.length - 1);
        memcpy(out.buffer, text, copied);
        out.buffer[copied] = '\0';
    }
    STORE(out.length, (int)length + 1);
}

int catalogue_check(const struct catalogue *catalogue, int index)
{
    int error = tool_check_initialized();
    if (error)
        return error;
    return index >= 0 && index < catalogue->count ? MPI_SUCCESS : MPI_T_ERR_INVALID_INDEX;
}

int catalogue_count(const struct catalogue *catalogue, int *count)
{
    int error = tool_check_initialized();
    if (!error)
        *count = catalogue->count;
    return error;
}

int catalogue_find(const struct catalogue *catalogue, const char *name, int *index)
{
    int error = tool_check_initialized();
    if (error)
        return error;
    for (int each = 0; each < catalogue->count; each++) {
        if (strcmp(catalogue->label_at(each).name, name) == 0) {
            *index = each;
            return MPI_SUCCESS;
        }
    }
    return MPI_T_ERR_INVALID_NAME;
}

int catalogue_describe(const struct catalogue *catalogue, int index, struct tool_labels labels)
{
    int error = catalogue_check(catalogue, index);
    if (error)
        return error;
    struct item_label label = catalogue->label_at(index);
    tool_text_copy(labels.name, label.name, strlen(label.name));
    tool_text_copy(labels.description, label.description, strlen(label.description));
    return MPI_SUCCESS;
}
