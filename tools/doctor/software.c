/* The programs and libraries that Dunlin uses if they are there. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/tls.h"
#include "doctor/doctor.h"

enum { STATUS_NOT_FOUND = 127 };

#define BRIEFLY(command) "timeout 10 " command " 2>&1 </dev/null"

/* Returns the exit status, with the start of the output. */
static int run(const char *command, char output[KIB])
{
    FILE *stream = popen(command, "re"); // NOLINT(cert-env33-c): the commands are constants
    output[stream ? fread(output, 1, KIB - 1, stream) : 0] = '\0';
    int status = stream ? pclose(stream) : -1;
    return status >= 0 && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static int line_length(const char *text)
{
    return (int)strcspn(text, "\n");
}

void examine_ssh(void)
{
    char output[KIB];
    int status = run(BRIEFLY("ssh -V"), output);
    if (status == STATUS_NOT_FOUND)
        report(VERDICT_ABSENT, "ssh",
               "is not installed, so other hosts can be started only by Slurm or with --ssh");
    else if (status == 0)
        report(VERDICT_OK, "ssh", "runs (%.*s)", (int)strcspn(output, ",\n"), output);
    else
        report(VERDICT_OK, "ssh", "is there, but does not tell its version");
}

/* Without a configuration, srun would search the network for one. */
static bool is_slurm_configured(void)
{
    const char *path = getenv("SLURM_CONF");
    if (path)
        return access(path, R_OK) == 0;
    return getenv("SLURM_JOB_ID") || access("/etc/slurm/slurm.conf", R_OK) == 0 ||
           access("/run/slurm/conf/slurm.conf", R_OK) == 0;
}

/* One that is up will do, of the primary and its backups. */
static bool is_controller_down(void)
{
    char output[KIB];
    return run(BRIEFLY("scontrol ping"), output) != STATUS_NOT_FOUND && !strstr(output, "UP");
}

void examine_slurm(void)
{
    char output[KIB];
    int status = is_slurm_configured() ? run(BRIEFLY("srun --mpi=list"), output) : STATUS_NOT_FOUND;
    if (status == STATUS_NOT_FOUND)
        report(VERDICT_ABSENT, "Slurm", "is not set up here");
    else if (status != 0)
        report(VERDICT_BROKEN, "Slurm", "srun --mpi=list fails: %.*s", line_length(output), output);
    else if (is_controller_down())
        report(VERDICT_BROKEN, "Slurm", "no controller answers scontrol ping, so srun can start nothing");
    else if (strstr(output, "pmi2") || strstr(output, "pmix"))
        report(VERDICT_OK, "Slurm", "use mpiexec in an allocation, or srun --mpi=%s",
               strstr(output, "pmi2") ? "pmi2" : "pmix");
    else
        report(VERDICT_OK, "Slurm", "use mpiexec in an allocation; srun alone offers neither pmi2 nor pmix");
}

void examine_pmix(void)
{
    void *library = dlopen("libpmix.so.2", RTLD_NOW);
    const char *(*get_version)(void) = NULL;
    if (library)
        *(void **)&get_version = dlsym(library, "PMIx_Get_version");
    const char *version = get_version ? get_version() : NULL;
    const char *details = version ? strstr(version, " (") : NULL;
    if (version)
        report(VERDICT_OK, "PMIx", "its library loads (%.*s)",
               details ? (int)(details - version) : line_length(version), version);
    else
        report(VERDICT_ABSENT, "PMIx",
               "libpmix.so.2 does not load; only launchers such as srun --mpi=pmix need it");
}

void examine_libdw(void)
{
    if (dlopen("libdw.so.1", RTLD_NOW))
        report(VERDICT_OK, "libdw", "loads, so reports name the source lines of programs built with -g");
    else
        report(VERDICT_ABSENT, "libdw",
               "libdw.so.1 does not load, so reports name no source lines; install libdw1 or elfutils-libs");
}

void examine_openssl(void)
{
    const char *obstacle = tls_load();
    if (!obstacle)
        report(VERDICT_OK, "OpenSSL", "loads, so TCP traffic can be encrypted");
    else if (settings.encrypt == ENCRYPT_ON)
        report(VERDICT_BROKEN, "OpenSSL", "%s, and DUNLIN_ENCRYPT is on", obstacle);
    else
        report(VERDICT_ABSENT, "OpenSSL", "%s; only encrypted links need it", obstacle);
}
