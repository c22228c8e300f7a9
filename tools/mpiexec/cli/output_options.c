/* Each option gives the labels and the files of the launcher that it comes from. Those that Open MPI 5 has
 * deprecated are as in Open MPI 4. The patterns' codes are in report/output_pattern.h. */
#include "mpiexec/cli/parameters.h"
#include "mpiexec/common/rank_set.h"
#include "mpiexec/report/output_pattern.h"

/* The parts of Open MPI's label, which several options add up to. */
static struct {
    const char *tag;
    bool has_time;
    bool is_version_5;
} label;

static void replace(char **text, char *newer)
{
    free(*text);
    *text = newer;
}

static char *take_pattern(struct parser *parser)
{
    const char *pattern = take_value(parser);
    const char *mistake = pattern_find_mistake(pattern);
    if (mistake)
        quit(STATUS_USAGE, "%s knows %%r, %%g, %%p, %%h, %%t and %%%%, but not %.2s", parser->typed, mistake);
    return format_text("%s", pattern);
}

static void prepend_pattern(struct parser *parser)
{
    replace(&parser->options->output.label, take_pattern(parser));
}

static void prepend_rank(struct parser *parser)
{
    replace(&parser->options->output.label, format_text("[%%l] "));
}

static void prepend_time(struct parser *parser)
{
    replace(&parser->options->output.label, format_text("%%D : "));
}

static void tag_output(struct parser *parser)
{
    (void)parser;
    label.tag = "[%j,%r]";
}

static void stamp_output(struct parser *parser)
{
    (void)parser;
    label.has_time = true;
}

static void merge_streams(struct parser *parser)
{
    parser->options->capture.is_merged = true;
}

static void require_name(const struct parser *parser, const char *name)
{
    if (!name || !*name)
        quit(STATUS_USAGE, "%s needs a name for the output's file or folder", parser->typed);
}

static void set_path_pattern(struct parser *parser, int stream)
{
    replace(&parser->options->output.paths[stream], take_pattern(parser));
    require_name(parser, parser->options->output.paths[stream]);
}

static void set_output_pattern(struct parser *parser)
{
    set_path_pattern(parser, STREAM_OUTPUT);
}

static void set_error_pattern(struct parser *parser)
{
    set_path_pattern(parser, STREAM_ERROR);
}

/* Open MPI takes any start of a word. The words are tried in order, so an exact one must precede a longer. */
static int find_word(const struct parser *parser, const char *typed, const char *const *words,
                     const char *choices)
{
    for (int index = 0; *typed && words[index]; index++)
        if (strncasecmp(typed, words[index], strlen(typed)) == 0)
            return index;
    quit(STATUS_USAGE, "%s does not know \"%s\"; there are %s", parser->typed, typed, choices);
}

struct qualifiers {
    bool has_no_copy;
    bool has_no_job;
};

/* Cuts the qualifiers off the text. "raw" changes nothing, since unfinished lines pass at once anyway. */
static void take_qualifiers(const struct parser *parser, char *text, struct qualifiers *qualifiers)
{
    enum { NO_COPY, NO_JOB, COPY };
    static const char *const words[] = {"nocopy", "nojobid", "copy", "raw", NULL};
    strsep(&text, ":");
    for (const char *word; (word = strsep(&text, ":,"));) {
        int index = find_word(parser, word, words, "nocopy, copy, nojobid and raw");
        qualifiers->has_no_job |= index == NO_JOB;
        qualifiers->has_no_copy = index == NO_COPY || (qualifiers->has_no_copy && index != COPY);
    }
}

/* `job` is the pattern for the job's folder, or NULL for files that lie side by side. */
static void use_files(struct parser *parser, const char *name, const char *job, struct qualifiers qualifiers)
{
    static const char *const endings[STREAMS] = {"out", "err"};
    struct output_options *output = &parser->options->output;
    require_name(parser, name);
    char *base = pattern_quote(name);
    for (int stream = 0; stream < STREAMS; stream++)
        replace(&output->paths[stream],
                job ? format_text("%s/%srank.%%R/%%s", base, qualifiers.has_no_job ? "" : job)
                    : format_text("%s.%%n.%%R.%s", base, endings[stream]));
    output->copies_files = !qualifiers.has_no_copy;
    free(base);
}

static void use_folder(struct parser *parser, const char *job)
{
    char *name = format_text("%s", take_value(parser));
    struct qualifiers qualifiers = {0};
    take_qualifiers(parser, name, &qualifiers);
    use_files(parser, name, job, qualifiers);
    free(name);
}

static void set_filename(struct parser *parser)
{
    use_folder(parser, "%j/");
    parser->options->output.makes_empty_files = true;
}

static void set_directory(struct parser *parser)
{
    use_folder(parser, "%n/");
}

static _Noreturn void refuse_xml(const struct parser *parser)
{
    quit(STATUS_USAGE, "%s asks for XML, which is not supported; use --tag-output, or --output-filename",
         parser->typed);
}

static void follow_directive(struct parser *parser, char *value, struct qualifiers qualifiers)
{
    enum { TAG, TAG_DETAILED, TAG_FULL_NAME, RANK, TIME, MERGE, FOLDER, FILES, XML };
    static const char *const words[] = {
        "tag",       "tag-detailed", "tag-fullname", "rank", "timestamp", "merge-stderr-to-stdout",
        "directory", "filename",     "xml",          NULL};
    static const char *const tags[] = {"[%j,%r]", "[%j,%r][%h:%i]", "[%n,%r]", "[%r]"};
    const char *word = strsep(&value, "=");
    int directive =
        find_word(parser, word, words,
                  "tag, tag-detailed, tag-fullname, rank, timestamp, merge, dir=FOLDER and file=NAME");
    label.is_version_5 = true;
    if (directive <= RANK)
        label.tag = tags[directive];
    else if (directive == TIME)
        stamp_output(parser);
    else if (directive == MERGE)
        merge_streams(parser);
    else if (directive == XML)
        refuse_xml(parser);
    else
        use_files(parser, value, directive == FOLDER ? "%n/" : NULL, qualifiers);
}

/* A qualifier holds for all the directives, whichever it follows. */
static void follow_directives(struct parser *parser)
{
    char *list = format_text("%s", take_value(parser));
    struct words directives = {0};
    struct qualifiers qualifiers = {0};
    for (char *rest = list, *directive; (directive = strsep(&rest, ","));) {
        take_qualifiers(parser, directive, &qualifiers);
        if (*directive)
            words_add(&directives, directive);
    }
    for (int i = 0; i < directives.count; i++)
        follow_directive(parser, directives.items[i], qualifiers);
    words_free(&directives);
    free(list);
}

static void set_input_ranks(struct parser *parser)
{
    const char *ranks = take_value(parser);
    if (!rank_set_is_valid(ranks))
        quit(STATUS_USAGE, "%s needs a rank, a list such as 2-4,6, all or none, not \"%s\"", parser->typed,
             ranks);
    replace(&parser->options->capture.input_ranks, format_text("%s", ranks));
}

static void keep_lines_apart(struct parser *parser)
{
    (void)parser;
}

static void check_buffering(struct parser *parser)
{
    const char *value = take_value(parser);
    bool is_unbuffered = strcmp(value, "0") == 0 || strcasecmp(value, "unbuffered") == 0;
    if (is_unbuffered || strcmp(value, "1") == 0 || strcasecmp(value, "line_buffered") == 0)
        quit(STATUS_USAGE, "%s is not supported; put stdbuf -o%s before the program", parser->typed,
             is_unbuffered ? "0" : "L");
}

static void read_parameters(struct parser *parser)
{
    if (!label.tag && find_mca(parser, "orte_tag_output") && take_truth(parser))
        tag_output(parser);
    if (find_mca(parser, "orte_timestamp_output") && take_truth(parser))
        stamp_output(parser);
    if (find_mca(parser, "iof_base_redirect_app_stderr_to_stdout") && take_truth(parser))
        merge_streams(parser);
    if (!parser->options->output.paths[STREAM_OUTPUT] && find_mca(parser, "orte_output_filename"))
        set_filename(parser);
    if (find_mca(parser, "ess_base_stream_buffering ompi_stream_buffering"))
        check_buffering(parser);
    if (find_mca(parser, "orte_xml_file") || (find_mca(parser, "orte_xml_output") && take_truth(parser)))
        refuse_xml(parser);
}

static void finish(struct parser *parser)
{
    struct output_options *output = &parser->options->output;
    read_parameters(parser);
    if (!label.tag && !label.has_time)
        return;
    const char *time = !label.has_time ? "" : label.is_version_5 ? "[%d]" : "%d";
    replace(&output->label, format_text("%s%s<%%s>:%s%s", time, label.tag ? label.tag : "",
                                        label.is_version_5 ? " " : "", output->label ? output->label : ""));
}

static const struct known_option known[] = {
    {"--stdin -s", "RANKS|all|none", set_input_ranks, "Give standard input to these ranks; by default 0.",
     NULL},
    {"-prepend-rank -l", "", prepend_rank, "Start each line with [RANK].", NULL},
    {"--tag-output", "", tag_output, "Start each line with [JOB,RANK]<STREAM>:.", NULL},
    {"--timestamp-output", "", stamp_output, "Start each line with the time, as Open MPI does.", NULL},
    {"-prepend-timestamp", "", prepend_time, "Start each line with the time, as Intel MPI does.", NULL},
    {"-prepend-pattern", "PATTERN", prepend_pattern,
     "Start each line with this; %r is the rank, %h the host.", NULL},
    {"--merge-stderr-to-stdout", "", merge_streams, "Send the ranks' errors to their output.", NULL},
    {"-outfile-pattern -outfile", "PATTERN", set_output_pattern, "Write the output to files, such as out.%r.",
     NULL},
    {"-errfile-pattern -errfile", "PATTERN", set_error_pattern, "Write the errors to files.", NULL},
    {"--output-filename", "FOLDER", set_filename, "Copy the output to FOLDER/1/rank.N/stdout and stderr.",
     NULL},
    {"--output-directory", "FOLDER", set_directory, "The same as --output dir=FOLDER.", NULL},
    {"--output", "DIRECTIVE,...", follow_directives, "Open MPI 5's tag, timestamp, merge, dir= and file=.",
     NULL},
    {"--stream-buffering", "MODE", check_buffering, "Only the default; use stdbuf for the others.", NULL},
    {"-ordered-output", "", keep_lines_apart, "Ignored, as lines never mix.", NULL},
};

const struct option_group output_options = {"Input and output", known, LENGTH_OF(known), finish};
