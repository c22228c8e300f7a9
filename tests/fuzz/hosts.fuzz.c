/* Host files, host options and schedulers' lists. No name that gets through may mean anything to ssh or a
 * shell.
 *
 * sources: tools/mpiexec/allocation/hostlist.c tools/mpiexec/common/support.c src/wire/codec.c
 * sources: tools/mpiexec/common/text.c
 */
#include "mpiexec/allocation/hostlist.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

static void check(struct host_list *list, char *problem)
{
    if (!problem && list->count == 0)
        abort();
    for (int i = 0; i < list->count; i++) {
        const struct host_entry *entry = &list->entries[i];
        if (entry->slots < 1 || entry->name[0] == '-' || strpbrk(entry->name, " \t\r\n\"'`$;&|<>()[]*?\\"))
            abort();
    }
    free(problem);
    host_list_free(list);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    struct host_list list = {0};
    check(&list, host_list_parse_lines(&list, (const char *)bytes, length, host_list_parse_line));
    char *text = memcpy(allocate(length + 1, 1), bytes, length);
    check(&list, host_list_parse(&list, text));
    char *tasks = text;
    const char *nodes = strsep(&tasks, "\n");
    check(&list, host_list_parse_ranges(&list, nodes, tasks));
    free(text);
    return 0;
}
