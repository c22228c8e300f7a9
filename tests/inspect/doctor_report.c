/* Prints what `dunlin doctor` makes of the records on standard input. With an argument, it prints all.
 *
 * sources: tools/dunlin/doctor_*.c
 */
#include <stdio.h>

#include "dunlin/doctor_results.h"

int main(int count, char **arguments)
{
    static struct results results;
    char line[KIB];
    results.prints_all = count > 1 && arguments[1];
    while (fgets(line, sizeof line, stdin))
        if (!results_take(&results, line))
            printf("no record: %s", line);
    print_findings(&results);
    print_links(&results);
    return 0;
}
