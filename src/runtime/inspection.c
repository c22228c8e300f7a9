/* With --check or --profile, every call takes the library's lock as if the job had threads, because the
 * observers run only on that branch. The fast paths of other jobs therefore test nothing for them. */
#include "runtime/inspection.h"

#include "base/library_lock.h"
#include "base/settings.h"
#include "inspect/check/findings.h"
#include "inspect/check/leaks.h"
#include "inspect/check/send_cycles.h"
#include "inspect/profile/profile.h"
#include "os/clock.h"

static bool is_checking;

static void end_call(const void *made, const void *also_made)
{
    if (is_checking) {
        leaks_record(made);
        leaks_record(also_made);
    }
    profile_end_call();
}

static void before_abort(void)
{
    if (!caller.holds_lock)
        library_lock();
    profile_finish();
    if (is_checking)
        findings_report();
}

static int64_t before_sleep(const struct wait *wait)
{
    return earlier(profile_before_sleep(wait), is_checking ? cycles_before_sleep(wait) : FOREVER);
}

static void after_wait(const struct wait *wait)
{
    profile_after_wait(wait);
    cycles_after_wait();
}

int inspection_start(void)
{
    static const struct call_observer calls = {profile_begin_call, end_call, before_abort};
    static const struct wait_recorder waits = {before_sleep, after_wait};
    is_checking |= settings.check == CHECK_ON;
    if (!is_checking && settings.profile == PROFILE_OFF)
        return MPI_SUCCESS;
    if (is_checking)
        check_start();
    library_set_threaded();
    library_callbacks.calls = &calls;
    engine_callbacks.all_waits = &waits;
    return settings.profile == PROFILE_OFF ? MPI_SUCCESS : profile_start();
}

void inspection_finish(void)
{
    profile_finish();
    if (is_checking)
        check_finish();
}
