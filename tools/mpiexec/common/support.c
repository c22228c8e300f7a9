#include "mpiexec/common/support.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/assert.h"

static void (*notify_of_quit)(int status, const char *text);

void before_quit(void (*notify)(int status, const char *text))
{
    notify_of_quit = notify;
}

void quit(int status, const char *format, ...)
{
    char text[4 * KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "mpiexec: %s\n", text);
    if (notify_of_quit)
        notify_of_quit(status, text);
    _exit(status);
}

void require(bool succeeded, const char *action)
{
    if (!succeeded)
        quit(STATUS_FAILURE, "cannot %s: %s", action, strerror(errno));
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    require(memory, "get memory");
    return memory;
}

void *grow(void *array, size_t count, size_t size)
{
    /* The capacity is the next power of two, and one more element of zeros ends the array. */
    if ((count & (count - 1)) == 0)
        array = reallocarray(array, 2 * count + 2, size);
    require(array, "get memory");
    memset((char *)array + count * size, 0, 2 * size);
    return array;
}

static char *format_arguments(const char *format, va_list arguments)
{
    char *text;
    require(vasprintf(&text, format, arguments) >= 0, "get memory");
    return text;
}

char *format_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_arguments(format, arguments);
    va_end(arguments);
    return text;
}

char *explain(char *problem, const char *format, ...)
{
    if (!problem)
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    char *context = format_arguments(format, arguments);
    va_end(arguments);
    char *text = format_text("%s: %s", context, problem);
    free(context);
    free(problem);
    return text;
}

static char *copy_text(const char *text)
{
    char *copy = strdup(text);
    require(copy, "get memory");
    return copy;
}

char *copy_unless_empty(const char *text)
{
    return text && *text ? copy_text(text) : NULL;
}

/* open_memstream would drop text in silence when memory runs out. */
struct text_stream {
    struct writer writer;
    char **text;
};

static ssize_t write_text(void *cookie, const char *bytes, size_t length)
{
    struct text_stream *stream = cookie;
    put_raw(&stream->writer, bytes, length);
    require(!stream->writer.failed, "get memory");
    return (ssize_t)length;
}

static int deliver_text(void *cookie)
{
    struct text_stream *stream = cookie;
    write_text(stream, "", 1);
    *stream->text = (char *)stream->writer.bytes;
    free(stream);
    return 0;
}

FILE *text_open(char **text)
{
    struct text_stream *cookie = allocate(1, sizeof *cookie);
    cookie->text = text;
    FILE *stream =
        fopencookie(cookie, "w", (cookie_io_functions_t){.write = write_text, .close = deliver_text});
    require(stream, "get memory");
    return stream;
}

void text_close(FILE *stream)
{
    require(fclose(stream) == 0, "get memory");
}

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool is_among(const char *word, const char *list)
{
    for (size_t length; (length = strcspn(list += strspn(list, " ,"), " ,")) > 0; list += length)
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    return false;
}

const char *skip_byte_order_mark(const char *text)
{
    static const char mark[] = "\xef\xbb\xbf";
    return text + (starts_with(text, mark) ? strlen(mark) : 0);
}

bool parse_integer(const char *text, int least, int greatest, int *value)
{
    char *end;
    long long number = strtoll(text, &end, 10);
    if (end == text || *end || isspace((unsigned char)*text) || number < least || number > greatest)
        return false;
    *value = (int)number;
    return true;
}

void words_take(struct words *words, char *text)
{
    words->items = grow(words->items, words->count, sizeof(char *));
    words->items[words->count++] = text;
}

void words_add(struct words *words, const char *text)
{
    words_take(words, copy_text(text));
}

void words_free(struct words *words)
{
    for (int i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (struct words){0};
}

void put_words(struct writer *writer, const struct words *words)
{
    put_texts(writer, (const char *const *)words->items);
}

struct words get_words(struct reader *reader)
{
    struct words words = {0};
    for (int count = get_number(reader, 0, INT32_MAX); count > 0 && !reader->failed; count--)
        words_add(&words, get_text(reader));
    return words;
}

static char **find_assignment(const struct words *words, const char *name)
{
    size_t length = strcspn(name, "=");
    for (int i = 0; i < words->count; i++)
        if (strncmp(words->items[i], name, length) == 0 && words->items[i][length] == '=')
            return &words->items[i];
    return NULL;
}

void words_assign(struct words *words, const char *assignment)
{
    char **entry = find_assignment(words, assignment);
    if (!entry) {
        words_add(words, assignment);
        return;
    }
    free(*entry);
    *entry = copy_text(assignment);
}

void words_assign_all(struct words *words, const struct words *assignments)
{
    for (int i = 0; i < assignments->count; i++)
        words_assign(words, assignments->items[i]);
}

void words_set(struct words *words, const char *name, const char *value)
{
    char *assignment = format_text("%s=%s", name, value);
    words_assign(words, assignment);
    free(assignment);
}

const char *words_value(const struct words *words, const char *name)
{
    char **entry = find_assignment(words, name);
    return entry ? strchr(*entry, '=') + 1 : NULL;
}

struct words environment_without(const char *const *prefixes)
{
    struct words kept = {0};
    for (char **variable = environ; *variable; variable++) {
        const char *const *prefix = prefixes;
        while (*prefix && !starts_with(*variable, *prefix))
            prefix++;
        if (!*prefix)
            words_add(&kept, *variable);
    }
    return kept;
}

struct reader queue_contents(const struct queue *queue)
{
    require(!queue->writer.failed, "get memory");
    size_t length = queue->writer.length - queue->start;
    return reader_of(length ? queue->writer.bytes + queue->start : NULL, length);
}

void queue_drop(struct queue *queue, size_t length)
{
    ASSERT(length <= queue->writer.length - queue->start);
    queue->start += length;
    size_t left = queue->writer.length - queue->start;
    if (left >= queue->start)
        return;
    memmove(queue->writer.bytes, queue->writer.bytes + queue->start, left);
    queue->writer.length = left;
    queue->start = 0;
}

void queue_free(struct queue *queue)
{
    free(queue->writer.bytes);
    *queue = (struct queue){0};
}
