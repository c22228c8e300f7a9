/* mpiexec's lengths and counts, from just below their limits.
 *
 * sources: tools/mpiexec/link/frame.c tools/mpiexec/allocation/hostlist.c tools/mpiexec/common/support.c
 * sources: tools/mpiexec/common/text.c
 */
#include "mpiexec/allocation/hostlist.h"
#include "mpiexec/link/frame.h"

/* Only the header is in memory, since neither side looks at the rest. */
static bool is_accepted(size_t field_bytes)
{
    struct writer writer = {0};
    size_t start = frame_begin(&writer, FRAME_START, LOCAL_HOST);
    writer.length += field_bytes;
    frame_end(&writer, start);
    struct reader stream = reader_of(writer.bytes, writer.length);
    struct frame frame;
    bool is_whole = frame_next(&stream, &frame);
    free(writer.bytes);
    return is_whole;
}

static void print_slots(const char *text)
{
    struct host_list list = {0};
    free(host_list_parse_lines(&list, text, strlen(text), host_list_parse_line));
    for (int i = 0; i < list.count; i++)
        printf("%d%c", list.entries[i].slots, i + 1 < list.count ? ' ' : '\n');
    host_list_free(&list);
}

int main(void)
{
    size_t longest = FRAME_LIMIT - 2 * sizeof(int32_t);
    printf("%d %d %d\n", is_accepted(longest), is_accepted(longest + 1), is_accepted((size_t)1 << 32));
    print_slots("a:16777215\na\n");
    print_slots("a:16777215\na\na\n");
    return 0;
}
