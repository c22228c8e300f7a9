/* Admits, counts and fails calls, and names their errors. */
#include "calls.h"

#include <stdarg.h>
#include <stdio.h>

#include "work.h"

struct function_record {
    const char *name;
    int64_t calls;
    int64_t failing_call; /* zero for none */
    bool failure_stays;
    cuda_result failure;
};

#define RECORD(function, suffix, parameters) {.name = #function},
static struct function_record records[] = {ALL_CUDA_FUNCTIONS(RECORD)};

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
_Thread_local bool is_in_host_function;
int64_t counters[STAND_IN_COUNTERS];

static int64_t all_calls;
static uint64_t random_state;

void give_up(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("CUDA stand-in: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void *allocate_zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        give_up("no memory for %zu bytes of its own state", bytes);
    return memory;
}

int64_t setting(const char *name, int64_t otherwise)
{
    const char *text = getenv(name);
    char *end;
    if (!text)
        return otherwise;
    int64_t value = (int64_t)strtoull(text, &end, 10);
    if (end == text || *end)
        give_up("%s=%s is not a number", name, text);
    return value;
}

/* Knuth's linear congruential generator, whose high bits are the good ones. */
uint64_t seeded_below(uint64_t limit)
{
    random_state = random_state * 6364136223846793005 + 1442695040888963407;
    return (random_state >> 32) % limit;
}

static struct function_record *record_of(const char *name)
{
    for (int i = 0; i < (int)LENGTH_OF(records); i++)
        if (strcmp(records[i].name, name) == 0)
            return &records[i];
    give_up("it has no function %s", name);
}

void stand_in_fail(const char *function, int64_t nth, bool stays, unsigned code)
{
    struct function_record *record = record_of(function);
    pthread_mutex_lock(&driver_lock);
    record->failing_call = nth > 0 ? record->calls + nth : 0;
    record->failure_stays = stays;
    record->failure = code;
    pthread_mutex_unlock(&driver_lock);
}

__attribute__((constructor)) static void read_settings(void)
{
    random_state = setting("TEST_SEED", 1);
    for (const char *text = getenv("STAND_IN_FAIL"); text && *text; text += *text == ',') {
        char name[64];
        char nth[20];
        unsigned code;
        int length;
        if (sscanf(text, "%63[^:]:%19[0-9+]:%u%n", name, nth, &code, &length) != 3)
            give_up("STAND_IN_FAIL has %s where FUNCTION:N:CODE or FUNCTION:N+:CODE belongs", text);
        stand_in_fail(name, atoll(nth), strchr(nth, '+'), code);
        text += length;
    }
}

static int64_t read_under_lock(const int64_t *counter)
{
    pthread_mutex_lock(&driver_lock);
    int64_t value = *counter;
    pthread_mutex_unlock(&driver_lock);
    return value;
}

int64_t stand_in_calls(const char *function)
{
    return read_under_lock(function ? &record_of(function)->calls : &all_calls);
}

int64_t stand_in_count(enum stand_in_counter counter)
{
    return read_under_lock(&counters[counter]);
}

cuda_result call_begin(struct function_record **cached, const char *name, enum needs needs)
{
    pthread_mutex_lock(&driver_lock);
    struct function_record *record = *cached = *cached ? *cached : record_of(name);
    all_calls++;
    record->calls++;
    if (record->failing_call > 0 && (record->calls == record->failing_call ||
                                     (record->failure_stays && record->calls > record->failing_call)))
        return record->failure;
    return check_caller(needs);
}

cuda_result check_caller(enum needs needs)
{
    if (needs == NEEDS_NOTHING)
        return CUDA_OK;
    REQUIRE(!is_in_host_function, CUDA_ERROR_NOT_PERMITTED);
    REQUIRE(device_count > 0, CUDA_ERROR_NOT_INITIALIZED);
    TRY(needs >= NEEDS_CONTEXT ? context_health(current_context()) : CUDA_OK);
    return needs == NEEDS_NO_CAPTURE ? streams_check_captures() : CUDA_OK;
}

void call_end(const cuda_result *admission)
{
    (void)admission;
    pthread_mutex_unlock(&driver_lock);
}

struct error {
    cuda_result result;
    const char *name;
    const char *text;
};

#define ERROR(name, text)                                                                                    \
    {                                                                                                        \
        CUDA_ERROR_##name, "CUDA_ERROR_" #name, text                                                         \
    }

static const struct error errors[] = {
    {CUDA_OK, "CUDA_SUCCESS", "no error"},
    {CUDA_OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {CUDA_NOT_READY, "CUDA_ERROR_NOT_READY", "device not ready"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(NOT_INITIALIZED, "initialization error"),
    ERROR(NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_IMAGE, "device kernel image is invalid"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(MAP_FAILED, "mapping of buffer object failed"),
    ERROR(ALREADY_MAPPED, "resource already mapped"),
    ERROR(PEER_ACCESS_UNSUPPORTED, "peer access is not supported between these two devices"),
    ERROR(INVALID_PTX, "a PTX JIT compilation failed"),
    ERROR(INVALID_HANDLE, "invalid resource handle"),
    ERROR(NOT_FOUND, "named symbol not found"),
    ERROR(ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ERROR(CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR(HOST_MEMORY_ALREADY_REGISTERED, "part or all of the requested memory range is already mapped"),
    ERROR(HOST_MEMORY_NOT_REGISTERED, "pointer does not correspond to a registered memory region"),
    ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    ERROR(LAUNCH_FAILED, "unspecified launch failure"),
    ERROR(NOT_PERMITTED, "operation not permitted"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "operation failed due to a previous error during capture"),
    ERROR(STREAM_CAPTURE_IMPLICIT,
          "operation would make the legacy stream depend on a capturing blocking stream"),
    ERROR(UNKNOWN, "unknown error"),
};

static struct error error_of(cuda_result result)
{
    for (int i = 0; i < (int)LENGTH_OF(errors); i++)
        if (errors[i].result == result)
            return errors[i];
    return (struct error){.result = result};
}

cuda_result cuGetErrorName(cuda_result result, const char **name)
{
    ENTER(NEEDS_NOTHING);
    *name = error_of(result).name;
    return *name ? CUDA_OK : CUDA_ERROR_INVALID_VALUE;
}

cuda_result cuGetErrorString(cuda_result result, const char **text)
{
    ENTER(NEEDS_NOTHING);
    *text = error_of(result).text;
    return *text ? CUDA_OK : CUDA_ERROR_INVALID_VALUE;
}
