/* Each line of the doctor's starts with its host's number and a space. Then comes the host's name, or two
 * more spaces, a verdict, a subject and a sentence. */
#pragma once

enum verdict {
    VERDICT_OK,
    VERDICT_ABSENT, /* and not needed */
    VERDICT_SLOW,
    VERDICT_BROKEN,
    VERDICTS,
};

static inline const char *verdict_name(enum verdict verdict)
{
    static const char *const names[VERDICTS] = {"ok", "absent", "slow", "broken"};
    return names[verdict];
}
