#include "mpiexec/placement/cpu_mask.h"

#include "mpiexec/allocation/hostlist.h"

bool cpu_mask_read(struct cpu_mask *mask, const char **text)
{
    for (int first, last; parse_range(text, &first, &last) && last < CPU_LIMIT; ++*text) {
        for (int cpu = first; cpu <= last; cpu++)
            cpu_mask_add(mask, cpu);
        if (**text != ',')
            return true;
    }
    return false;
}

bool cpu_mask_parse(struct cpu_mask *mask, const char *text)
{
    return cpu_mask_read(mask, &text) && !*text;
}

char *cpu_mask_format(const struct cpu_mask *mask)
{
    char *text;
    FILE *stream = text_open(&text);
    const char *separator = "";
    for (int cpu = 0, left = cpu_mask_count(mask); left > 0; cpu++) {
        if (!cpu_mask_has(mask, cpu))
            continue;
        int first = cpu;
        while (cpu_mask_has(mask, cpu + 1))
            cpu++;
        fprintf(stream, "%s%d", separator, first);
        if (cpu > first)
            fprintf(stream, "-%d", cpu);
        left -= cpu - first + 1;
        separator = ",";
    }
    text_close(stream);
    return text;
}
