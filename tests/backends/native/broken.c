/* The C example with a fault added. The option `fault`, or one named after an entry, says which.
 * The options `alignment` and `over_read` are declared as given, and `bytes` sizes some faults. */
#define _POSIX_C_SOURCE 200809L
#define opcert_run sound_run
#define opcert_declare sound_declare
#include "backend.c"
#undef opcert_run
#undef opcert_declare

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static struct { char key[128], value[32]; } options[32];

static const char *option(const char *key, const char *otherwise) {
    for (int i = 0; i < 32; i++)
        if (strcmp(options[i].key, key) == 0) return options[i].value;
    return otherwise;
}

int32_t opcert_open(const char *device, const opcert_pair *given, char *message) {
    for (int i = 0; given[i].key; i++) {
        snprintf(options[i].key, sizeof options[i].key, "%s", given[i].key);
        snprintf(options[i].value, sizeof options[i].value, "%s", given[i].value);
    }
    return OPCERT_OK;
}

void opcert_declare(opcert_declarations *declarations) {
    declarations->alignment = atoi(option("alignment", "1"));
    declarations->over_read = atoi(option("over_read", "0"));
}

static void *peek(void *at) {
    (void)*(volatile char *)at;
    return NULL;
}

static pthread_barrier_t start;

static void *peek_together(void *at) {
    pthread_barrier_wait(&start);
    return peek(at);
}

static void *recurse(void *outer) {
    char frame[1024] = {1};
    return *(volatile char *)outer && recurse(frame) ? outer : NULL;
}

int32_t opcert_run(const opcert_call *call, char *message) {
    const char *fault = option(call->entry, option("fault", "none"));
#define IS(name) (strcmp(fault, name) == 0)
    const opcert_tensor *input = &call->inputs[0], *output = &call->outputs[0];
    int64_t width = output->item_size, n = opcert_elements(output);
    int64_t bytes = atoi(option("bytes", "0"));
    char *x = input->data, *x_end = x + opcert_elements(input) * width;
    char *y = output->data, *y_end = y + n * width;
    int misaligned = (uintptr_t)y % 64 != 0;
    char first[8], last[8];
    if (!bytes) bytes = width;
    if (n) memcpy(first, y, width), memcpy(last, y_end - width, width);

    int32_t status = sound_run(call, message);
    if (n == 0) return status;

    if (IS("unwritten-tail") && n % 4) memcpy(y_end - width, last, width);
    if (IS("unwritten-if-misaligned") && misaligned) memcpy(y, first, width);
    if (IS("unwritten-if-aligned") && !misaligned) memcpy(y, first, width);
    if (IS("wrong-if-misaligned") && misaligned) y[width - 1] ^= 1;
    if (IS("wrong-if-aligned") && !misaligned) y[width - 1] ^= 1;
    if (IS("another-truth-if-aligned") && !misaligned) y[0] *= 7;
    if (IS("accumulates")) *(float *)y += 0 * *(float *)first;
    if (IS("changes-input")) x_end[-1] ^= 1;

    if (IS("over-read")) for (int64_t i = 0; i < bytes; i++) peek(x_end + i);
    if (IS("under-read")) for (int64_t i = 1; i <= bytes; i++) peek(x - i);
    if (IS("reads-17-bytes")) peek(x_end + 16);
    if (IS("far-read")) peek(x_end + bytes - 1);
    if (IS("reads-past-output")) peek(y_end + bytes - 1);
    if (IS("uses-over-read")) ((float *)y_end)[-1] += 0 * *(float *)x_end;
    if (IS("over-write")) memset(y_end, 0, bytes);
    if (IS("under-write")) memset(y - bytes, 0, bytes);
    if (IS("writes-past-input")) memset(x_end, 0, bytes);
    if (IS("writes-back")) *(volatile char *)y_end = *(volatile char *)y_end;
    if (IS("copies-too-much")) memcpy(y_end, x_end, bytes);
    if (IS("over-read-in-threads")) {
        pthread_t threads[8];
        pthread_barrier_init(&start, NULL, 8);
        for (int i = 0; i < 8; i++)
            pthread_create(&threads[i], NULL, peek_together, x_end + bytes - 1);
        for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    }
    if (IS("runs-away")) for (volatile char *at = y;; at++) *at = 0;
    if (IS("over-read-then-abort")) peek(x_end), abort();
    if (IS("over-read-then-hang")) peek(x_end), pause();
    if (IS("over-write-then-decline")) return memset(y_end, 0, bytes), OPCERT_UNSUPPORTED;

    if (IS("segfault")) peek((void *)(uintptr_t)(16 * bytes));
    if (IS("raises")) raise(SIGSEGV);
    if (IS("overflows-stack")) { /* in a thread, whose stack has a limit whatever ulimit says */
        pthread_t thread;
        pthread_create(&thread, NULL, recurse, "go");
        pthread_join(thread, NULL);
    }
    if (IS("aborts")) puts("last words"), abort();
    if (IS("fails")) return opcert_fail(message, "tiling <b>failed</b> \xff");
    if (IS("fails-with-a-code")) return -1;
    if (IS("fills-the-message")) return memset(message, 'a', OPCERT_MESSAGE_SIZE), OPCERT_FAILED;
    if (IS("declines")) return opcert_decline(message, "too small");
    return status;
}
