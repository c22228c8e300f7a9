#include "boot/pmi.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/assert.h"
#include "base/error.h"

static const char digits[] = "0123456789abcdef";

int pmi_variable(const char *name)
{
    const char *text = getenv(name);
    if (!text)
        return -1;
    char *end;
    long value = strtol(text, &end, 10);
    return end != text && !*end && value >= 0 && value <= INT_MAX ? (int)value : -1;
}

int pmi_put_bytes(const struct pmi *pmi, const char *key, const void *bytes, size_t length)
{
    char text[PMI_TEXT_LIMIT];
    ASSERT(2 * length < sizeof text);
    for (size_t index = 0; index < length; index++) {
        uint8_t byte = ((const uint8_t *)bytes)[index];
        text[2 * index] = digits[byte / 16];
        text[2 * index + 1] = digits[byte % 16];
    }
    text[2 * length] = '\0';
    return pmi->put(key, text);
}

static int value_of_digit(char digit)
{
    return (int)(strchr(digits, digit) - digits);
}

int pmi_get_bytes(const struct pmi *pmi, int rank, const char *key, void *bytes, size_t *length)
{
    char text[PMI_TEXT_LIMIT];
    int error = pmi->get(rank, key, text);
    if (error)
        return error;
    size_t count = strspn(text, digits);
    if (text[count] || count % 2 != 0 || count / 2 > *length)
        return fail(MPI_ERR_OTHER, "the launcher returned a damaged value for \"%s\" of rank %d", key, rank);
    *length = count / 2;
    for (size_t index = 0; index < *length; index++)
        ((uint8_t *)bytes)[index] =
            16 * value_of_digit(text[2 * index]) + value_of_digit(text[2 * index + 1]);
    return MPI_SUCCESS;
}
