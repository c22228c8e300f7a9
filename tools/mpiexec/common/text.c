#include "mpiexec/common/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { FILE_LIMIT = 64 * MIB, READ_BYTES = 64 * KIB };

char *text_read(int descriptor, struct writer *text)
{
    for (ssize_t length = 1; length > 0; text->length += length) {
        uint8_t *room = writer_reserve(text, READ_BYTES);
        length = room ? read(descriptor, room, READ_BYTES) : -1;
        if (length < 0)
            return format_text("%s", strerror(errno));
        if (text->length + length > FILE_LIMIT)
            return format_text("it is longer than %d MiB", FILE_LIMIT / MIB);
    }
    text->bytes[text->length] = '\0';
    return NULL;
}

char *text_read_file(const char *path, struct writer *text)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return format_text("%s", strerror(errno));
    char *problem = text_read(file, text);
    close(file);
    return problem;
}

struct writer read_whole_file(const char *path)
{
    struct writer text = {0};
    const char *problem = text_read_file(path, &text);
    if (problem)
        quit(STATUS_USAGE, "cannot read %s: %s", path, problem);
    return text;
}

static const char *split_word(const char *text, struct words *words)
{
    struct writer word = {0};
    char quote = '\0';
    for (; *text && (quote || !isspace((unsigned char)*text)); text++) {
        if (quote ? *text == quote : *text == '"' || *text == '\'') {
            quote = quote ? '\0' : *text;
            continue;
        }
        text += *text == '\\' && quote != '\'' && text[1];
        put_raw(&word, text, 1);
    }
    put_raw(&word, "", 1);
    require(!word.failed, "get memory");
    words_take(words, (char *)word.bytes);
    return text;
}

const char *split_line(const char *text, struct words *words)
{
    while (*text && *text != '\n') {
        if (*text == '#')
            text += strcspn(text, "\n");
        else if (starts_with(text, "\\\n") || starts_with(text, "\\\r\n"))
            text = strchr(text, '\n') + 1;
        else
            text = isspace((unsigned char)*text) ? text + 1 : split_word(text, words);
    }
    return text + (*text == '\n');
}

char *quote_word(const char *word)
{
    struct writer quoted = {0};
    put_raw(&quoted, "'", 1);
    for (; *word; word++)
        put_raw(&quoted, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    put_raw(&quoted, "'", 2);
    require(!quoted.failed, "get memory");
    return (char *)quoted.bytes;
}

int utf8_length(const unsigned char *text)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*text < 0x80)
        return 1;
    int length = *text >= 0xf8 ? 0 : *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : *text >= 0xc0 ? 2 : 0;
    uint32_t code = *text & 0x7f >> length;
    for (int index = 1; index < length; index++) {
        if ((text[index] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[index] & 0x3f);
    }
    return code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

char *text_cut_line(char **rest)
{
    char *line = *rest;
    bool has_crlf = starts_with(line + strcspn(line, "\r\n"), "\r\n");
    strsep(rest, "\r\n");
    if (has_crlf)
        ++*rest;
    line[strcspn(line, "#")] = '\0';
    return line;
}
