/* `dunlin env ABI` prints what `mpiexec --abi ABI` sets, as commands for a POSIX shell. */
#include <stdio.h>

#include "abi_loader/abi_loader.h"
#include "base/error.h"
#include "dunlin/commands.h"

static void print_export(const struct supply_variable *variable)
{
    printf("export %s='", variable->name);
    for (const char *letter = variable->entry; *letter; letter++)
        printf(*letter == '\'' ? "'\\'%c" : "%c", *letter);
    printf("'\"${%s:+:$%s}\";\n", variable->name, variable->name);
}

int show_environment(char **arguments)
{
    if (!arguments[0] || arguments[1] || !supply_knows(arguments[0])) {
        error_print("env needs one ABI: " SUPPLY_ABI_CHOICES);
        return EXIT_USAGE;
    }
    struct supply_variable variables[SUPPLY_VARIABLES];
    const char *problem = supply_variables(arguments[0], variables);
    if (problem) {
        error_print("cannot supply the %s ABI: %s", arguments[0], problem);
        return 1;
    }
    for (int index = 0; index < SUPPLY_VARIABLES; index++)
        print_export(&variables[index]);
    return 0;
}
