#include "mpiexec/cli/capture.h"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool have_one_destination(void)
{
    struct stat output;
    struct stat error;
    return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &error) == 0 &&
           output.st_dev == error.st_dev && output.st_ino == error.st_ino;
}

static bool tells_streams_apart(const struct output_options *output)
{
    return output->paths[STREAM_OUTPUT] || output->paths[STREAM_ERROR] ||
           (output->label && strstr(output->label, "%s"));
}

/* Ranks are outside the terminal's job control, so a background job could steal the shell's input. */
static bool can_inherit_input(const char *ranks)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return parse_integer(ranks, 0, RANK_LIMIT, &(int){0}) && (foreground < 0 || foreground == getpgrp());
}

/* A rank whose output goes only to a file sees no terminal. */
void capture_choose(struct options *options)
{
    struct capture *capture = &options->capture;
    struct output_options *output = &options->output;
    output->has_one_destination = have_one_destination();
    capture->is_merged |= output->has_one_destination && !tells_streams_apart(output);
    for (int stream = 0; stream < STREAMS; stream++)
        capture->is_terminal[stream] =
            isatty(STDOUT_FILENO + stream) && (!output->paths[stream] || output->copies_files);
    if (!capture->input_ranks)
        capture->input_ranks = format_text("0");
    capture->inherits_input = can_inherit_input(capture->input_ranks);
    struct winsize size = {0};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
        ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    capture->rows = size.ws_row;
    capture->columns = size.ws_col;
}
