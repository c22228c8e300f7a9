/* Files and command lines as text. */
#pragma once

#include "support.h"

/* The text ends with a NUL that its length leaves out. Quits if the file cannot be read. */
struct writer read_whole_file(const char *path);

/* Adds the words of the first line, split as a shell would but with nothing expanded. Returns the rest. */
const char *split_line(const char *text, struct words *words);

/* The word as a shell must be given it, from malloc. */
char *quote_word(const char *word);
