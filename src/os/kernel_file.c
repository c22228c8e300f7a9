#include "os/kernel_file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

size_t kernel_file_read(char *text, size_t capacity, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    bool fits = vsnprintf(path, sizeof path, path_format, arguments) < (int)sizeof path;
    va_end(arguments);
    size_t length = 0;
    int file = fits ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file >= 0) {
        length = maximum(read(file, text, capacity - 1), 0);
        close(file);
    }
    text[length] = '\0';
    return length;
}
