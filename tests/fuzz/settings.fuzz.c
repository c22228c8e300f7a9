/* Any text as a DUNLIN_ variable is either taken or explained, and a value that was taken reads back as
 * itself. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/setting_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    const struct setting *setting = &setting_table[data[0] / 2 % SETTING_COUNT];
    char variable[2 * SETTING_TEXT_LIMIT];
    int start = data[0] % 2 ? sprintf(variable, "%s=", setting->name) : sprintf(variable, SETTING_PREFIX);
    size_t length = minimum((int64_t)size - 1, (int64_t)sizeof variable - start - 1);
    *(char *)mempcpy(variable + start, data + 1, length) = '\0';
    char **real = environ;
    environ = (char *[]){variable, NULL};
    char text[SETTING_TEXT_LIMIT];
    int error = settings_load();
    if (error && !error_explanation(error, text))
        abort();

    char again[SETTING_TEXT_LIMIT];
    setting_format(setting, text);
    snprintf(variable, sizeof variable, "%s=%s", setting->name, text);
    error = settings_load();
    setting_format(setting, again);
    if (error || strcmp(text, again) != 0)
        abort();
    environ = real;
    return 0;
}
