#include "abi_loader/abi_loader.h"
#include "mpiexec/agent/elf_dependencies.h"
#include "mpiexec/cli/parser.h"

static void set_count(struct parser *parser)
{
    parser->app->count = take_count(parser);
}

static void set_info(struct parser *parser)
{
    words_set(&parser->app->info, parser->known->info_key, take_value(parser));
}

static void set_info_for_all(struct parser *parser)
{
    words_set(&parser->common_info, parser->known->info_key, take_value(parser));
}

static void share_info(struct parser *parser)
{
    for (struct app *app = parser->spec->apps; app < parser->spec->apps + parser->spec->count; app++)
        for (int i = 0; i < parser->common_info.count; i++)
            if (!words_value(&app->info, parser->common_info.items[i]))
                words_assign(&app->info, parser->common_info.items[i]);
    words_free(&parser->common_info);
}

static void set_abi(struct parser *parser)
{
    const char *abi = take_value(parser);
    if (!abi_loader_knows(abi) && strcmp(abi, NO_ABI) != 0)
        quit(STATUS_USAGE, "%s needs " NO_ABI ", " ABI_LOADER_ABI_CHOICES ", not \"%s\"", parser->typed, abi);
    free(parser->app->abi);
    parser->app->abi = copy_unless_empty(abi);
}

static const struct known_option known[] = {
    {"-n -np -c", "N", set_count, "Run N ranks. By default one, or one for each slot of the hosts.", NULL},
    {"-wdir -wd", "FOLDER", set_info, "Run them in this folder.", "wdir"},
    {"-path", "FOLDER:...", set_info, "Look for the program here first.", "path"},
    {"-gwdir", "FOLDER", set_info_for_all, "The -wdir of all programs that have none.", "wdir"},
    {"-gpath", "FOLDER:...", set_info_for_all, "Likewise, their -path.", "path"},
    {"--abi", "NAME", set_abi, "Supply mpich, openmpi or standard to an interpreter or wrapper.", NULL},
    {"-soft", "A[:B[:STEP]],...", set_info, "Run the most ranks of these numbers that -n allows.", "soft"},
    {"-initial-errhandler", "NAME", set_info, "Use this error handler from the start.",
     "mpi_initial_errhandler"},
    {"-memory-alloc-kinds", "KINDS", set_info, "Ask for these kinds of memory.", "mpi_memory_alloc_kinds"},
    {"-arch", "TEXT", set_info, "Pass this on in MPI_INFO_ENV.", "arch"},
    {"-file", "TEXT", set_info, "Pass this on in MPI_INFO_ENV.", "file"},
};

const struct option_group program_options = {"Each program", known, LENGTH_OF(known), share_info};
