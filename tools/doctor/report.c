/* Writes a host's findings. */
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "doctor/doctor.h"

static const int guarded_signals[] = {SIGALRM, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

struct record {
    char text[2 * KIB];
};

static struct record last_words;
static unsigned guard_seconds;

/* A sentence may quote another program, and must stay one field. */
static struct record make_finding(enum verdict verdict, const char *subject, const char *format,
                                  va_list arguments)
{
    struct record record;
    int start = snprintf(record.text, sizeof record.text, RECORD_FINDING "\t%d\t%d\t%s\t", own_rank / 2,
                         verdict, subject);
    vsnprintf(record.text + start, sizeof record.text - start, format, arguments);
    for (char *each = record.text + start; (each = strpbrk(each, "\t\n"));)
        *each = ' ';
    return record;
}

void report(enum verdict verdict, const char *subject, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    puts(make_finding(verdict, subject, format, arguments).text);
    va_end(arguments);
}

const char *cause_of(int error, char text[MPI_MAX_ERROR_STRING])
{
    int length;
    MPI_Error_string(error, text, &length);
    text[strcspn(text, "\n")] = '\0';
    /* The cause follows the class and the call. */
    const char *call = strstr(text, "MPI_");
    const char *cause = call ? strstr(call, ": ") : NULL;
    return cause ? cause + 2 : text;
}

/* An exit would have mpiexec blame this rank. */
static void say_last_words(int number)
{
    (void)number;
    if (write(STDOUT_FILENO, last_words.text, strlen(last_words.text)) < 0)
        _exit(1);
    for (;;)
        pause();
}

static void handle_guarded_signals(void (*handler)(int))
{
    for (size_t index = 0; index < LENGTH_OF(guarded_signals); index++)
        signal(guarded_signals[index], handler);
}

void guard_begin(unsigned seconds, const char *subject, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    snprintf(last_words.text, sizeof last_words.text, "%.*s\n" RECORD_STUCK "\t%d\n", KIB,
             make_finding(VERDICT_BROKEN, subject, format, arguments).text, own_rank / 2);
    va_end(arguments);
    handle_guarded_signals(say_last_words);
    guard_seconds = seconds;
    guard_renew();
}

void guard_renew(void)
{
    alarm(guard_seconds);
}

void guard_end(void)
{
    alarm(0);
    handle_guarded_signals(SIG_DFL);
}
