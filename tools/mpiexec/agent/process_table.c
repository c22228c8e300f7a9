#include "mpiexec/agent/process_table.h"

#include <dirent.h>
#include <inttypes.h>
#include <unistd.h>

#include "mpiexec/agent/descendants.h"

bool process_table_read(pid_t pid, struct process_entry *entry)
{
    struct words lines = descendants_read(pid, "status", '\n');
    uint64_t blocked = 0;
    *entry = (struct process_entry){.pid = pid};
    for (int i = 0; i < lines.count; i++) {
        sscanf(lines.items[i], "Name: %15s", entry->name);
        sscanf(lines.items[i], "State: %c", &entry->state);
        sscanf(lines.items[i], "PPid: %d", &entry->parent);
        sscanf(lines.items[i], "SigBlk: %" SCNx64, &blocked);
        sscanf(lines.items[i], "SigIgn: %" SCNx64, &entry->ignored);
        sscanf(lines.items[i], "SigCgt: %" SCNx64, &entry->handled);
    }
    words_free(&lines);
    entry->handled |= blocked;
    return entry->state && entry->state != 'Z' && entry->state != 'X';
}

void process_table_for_each(void (*visit)(pid_t pid, pid_t group))
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    int pid;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t group = parse_integer(entry->d_name, 1, INT32_MAX, &pid) ? getpgid(pid) : -1;
        if (group > 0)
            visit(pid, group);
    }
    closedir(processes);
}

bool process_table_is_descendant(pid_t pid)
{
    for (struct process_entry entry; pid > 0 && process_table_read(pid, &entry); pid = entry.parent)
        if (entry.parent == getpid())
            return true;
    return false;
}
