#include "mpiexec/cli/tune_files.h"

#include "mpiexec/common/text.h"

/* As in "plm_rsh_args = -p 2222". */
static bool read_assignment(struct parser *parser, const char *line)
{
    size_t length = strcspn(line, BLANKS "=\n");
    const char *value = line + length + strspn(line + length, BLANKS);
    if (length == 0 || *value != '=')
        return false;
    value += 1 + strspn(value + 1, BLANKS "\"");
    size_t value_length = strcspn(value, "\n");
    while (value_length > 0 && strchr(BLANKS "\"", value[value_length - 1]))
        value_length--;
    char *assignment = format_text("%.*s=%.*s", (int)length, line, (int)value_length, value);
    words_assign(&parser->tuned_mca, assignment);
    free(assignment);
    return true;
}

/* As in "-x A=1 --mca btl_tcp_if_include eth0". */
static bool read_options(struct parser *parser, char **words)
{
    while (words && *words) {
        if (strcmp(words[0], "-x") == 0 && words[1] && words[1][0] != '=') {
            words_add(&parser->tuned_variables, words[1]);
            words += 2;
        } else if (is_among(words[0], "-mca --mca") && words[1] && words[2]) {
            words_set(&parser->tuned_mca, words[1], words[2]);
            words += 3;
        } else {
            return false;
        }
    }
    return true;
}

/* Intel MPI's -tune names a binary file that chooses collective algorithms, which cannot matter here. */
static void read_tune_file(struct parser *parser, const char *path)
{
    struct writer text = read_whole_file(path);
    bool is_binary = memchr(text.bytes, '\0', text.length) && !starts_with((char *)text.bytes, "\xff\xfe");
    const char *line = is_binary ? "" : skip_byte_order_mark((char *)text.bytes);
    while (*line) {
        struct words words = {0};
        const char *next = split_line(line += strspn(line, BLANKS), &words);
        bool has_options = words.count == 0 || line[0] == '-';
        if (has_options ? !read_options(parser, words.items) : !read_assignment(parser, line))
            quit(STATUS_USAGE, "%s: \"%.*s\" is none of NAME = VALUE, --mca NAME VALUE and -x NAME[=VALUE]",
                 path, (int)strcspn(line, "\r\n"), line);
        words_free(&words);
        line = next;
    }
    free(text.bytes);
}

void read_tune_files(struct parser *parser)
{
    char *paths = format_text("%s", take_value(parser));
    for (char *rest = paths; rest;)
        read_tune_file(parser, strsep(&rest, ","));
    free(paths);
}
