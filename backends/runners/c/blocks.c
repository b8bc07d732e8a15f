/* Memory that lasts for one request or one call, and is then freed all at once. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef union block {
    union block *older;
    long double alignment;
} block;

static block *newest_block;

/* Set once opcert is listening, so that it does not take the runner's end for a kernel's crash. */
static void (*tell_opcert)(const char *name, const char *text);

static void give_up(const char *why) {
    if (tell_opcert) tell_opcert("broken", why);
    else fprintf(stderr, "opcert-runner: %s\n", why);
    _exit(2);
}

static void *allocated(uint64_t count, size_t size) {
    block *fresh = count < SIZE_MAX / 2 / size ? malloc(sizeof *fresh + count * size) : NULL;
    if (!fresh) give_up("out of memory; the library should declare max_elements");
    fresh->older = newest_block;
    newest_block = fresh;
    return fresh + 1;
}

/* Free all that was allocated since `newest_block` was `mark`. */
static void free_since(const void *mark) {
    while (newest_block != mark) {
        block *older = newest_block->older;
        free(newest_block);
        newest_block = older;
    }
}
