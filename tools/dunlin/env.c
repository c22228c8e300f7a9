/* `dunlin env ABI` prints what `mpiexec --abi ABI` sets, as commands for a POSIX shell. */
#include <stdio.h>

#include "abi_loader/abi_loader.h"
#include "base/error.h"
#include "dunlin/commands.h"

static void print_export(const struct abi_loader_variable *variable)
{
    printf("export %s='", variable->name);
    for (const char *letter = variable->entry; *letter; letter++)
        printf(*letter == '\'' ? "'\\'%c" : "%c", *letter);
    printf("'\"${%s:+:$%s}\";\n", variable->name, variable->name);
}

int show_environment(char **arguments)
{
    if (!arguments[0] || arguments[1] || !abi_loader_knows(arguments[0])) {
        error_print("env needs one ABI: " ABI_LOADER_ABI_CHOICES);
        return EXIT_USAGE;
    }
    struct abi_loader_variable variables[ABI_LOADER_VARIABLES];
    const char *problem = abi_loader_variables(arguments[0], variables);
    if (problem) {
        error_print("cannot supply the %s ABI: %s", arguments[0], problem);
        return 1;
    }
    for (int index = 0; index < ABI_LOADER_VARIABLES; index++)
        print_export(&variables[index]);
    return 0;
}
