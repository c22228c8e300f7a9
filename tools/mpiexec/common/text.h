/* Reading text files, splitting and quoting command lines, and validating UTF-8. */
#pragma once

#include "mpiexec/common/support.h"

/* These read to the end, and add a NUL that the length leaves out. They return NULL, or an error message from
 * malloc. */
char *text_read(int descriptor, struct writer *text);
char *text_read_file(const char *path, struct writer *text);

/* The same, but quits if the file cannot be read. */
struct writer read_whole_file(const char *path);

/* Cuts off the first line, which ends with LF, CRLF or CR, and returns it without its # comment. After the
 * last one, `*rest` is NULL. */
char *text_cut_line(char **rest);

/* Adds the words of the first line, split as a shell would but with nothing expanded. Returns the rest. */
const char *split_line(const char *text, struct words *words);

/* The word as a shell must be given it, from malloc. */
char *quote_word(const char *word);

/* The length of the UTF-8 character at the start of the text, or 0 if it is malformed. */
int utf8_length(const unsigned char *text);
