#include "mpiexec/cli/parser.h"

static void tag_output(struct parser *parser)
{
    parser->options->tags_output = true;
}

static const struct known_option known[] = {
    {"--tag-output -prepend-rank -l", "", tag_output, "Start each line with its rank.", NULL},
};

const struct option_group output_options = {"Input and output", known, LENGTH_OF(known), NULL};
