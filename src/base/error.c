#include "base/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/library_lock.h"

enum { ERROR_CLASSES = 128, LINE_LIMIT = 4096 };

/* The explanations have their own lock, since queries can fail without holding the library's. */
static pthread_mutex_t explanations_lock = PTHREAD_MUTEX_INITIALIZER;
static char explanations[ERROR_CLASSES][MPI_MAX_ERROR_STRING];
static _Atomic bool is_secondary[ERROR_CLASSES];
static char identity[MPI_MAX_PROCESSOR_NAME + 32];

static bool is_class(int error_class)
{
    return error_class > 0 && error_class < ERROR_CLASSES;
}

void error_record(int error_class, const char *format, ...)
{
    if (!is_class(error_class))
        return;
    pthread_mutex_lock(&explanations_lock);
    is_secondary[error_class] = false;
    char *text = explanations[error_class];
    int length = caller.function ? snprintf(text, MPI_MAX_ERROR_STRING, "%s: ", caller.function) : 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, MPI_MAX_ERROR_STRING - length, format, arguments);
    va_end(arguments);
    pthread_mutex_unlock(&explanations_lock);
}

int error_mark_secondary(int error_class)
{
    is_secondary[error_class] = true;
    return error_class;
}

bool error_is_secondary(int error_class)
{
    return is_class(error_class) && is_secondary[error_class];
}

bool error_explanation(int error_class, char text[MPI_MAX_ERROR_STRING])
{
    if (!is_class(error_class))
        return false;
    pthread_mutex_lock(&explanations_lock);
    memcpy(text, explanations[error_class], MPI_MAX_ERROR_STRING);
    pthread_mutex_unlock(&explanations_lock);
    return text[0] != '\0';
}

const char *error_reason(int error_class, char text[MPI_MAX_ERROR_STRING])
{
    const char *colon = error_explanation(error_class, text) ? strstr(text, ": ") : NULL;
    return colon ? colon + strlen(": ") : "";
}

void error_set_identity(int rank, const char *host)
{
    snprintf(identity, sizeof identity, "rank %d on %s: ", rank, host);
}

/* The line is put together here, since fprintf takes over 8 KiB of stack for an unbuffered stream. */
static void print_line(const char *format, va_list arguments)
{
    char line[LINE_LIMIT];
    int start = snprintf(line, sizeof line, "dunlin: %s", identity);
    vsnprintf(line + start, sizeof line - start, format, arguments);
    size_t length = strlen(line);
    line[length] = '\n';
    fwrite(line, 1, length + 1, stderr);
}

void error_print(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
}

void error_fatal(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    fflush(NULL);
    _exit(1);
}
