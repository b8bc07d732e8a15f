/* Catching a kernel at a guard. The handler opens that one page, fills it with canaries and lets
 * the kernel go on. Afterwards, the canaries tell a write from a read. */
#include "buffers.c"

#include <signal.h>

#define MOST_OPENED 256 /* a kernel that opens more pages is left to crash */

static struct {
    buffer *buffers; /* of the present call */
    size_t buffer_count;
    /* The pages of guards that are open, and the buffer that each of them guards. */
    uint8_t *pages[MOST_OPENED];
    buffer *owners[MOST_OPENED];
    size_t opened, page_size;
    struct sigaction usual_action;
    int lock; /* a kernel's threads may fault together */
} trap;

#define LONGEST_OVERRUNS 1024

static void add_overrun(char *text, const char *verb, size_t reach, int side, const buffer *buf) {
    size_t used = strlen(text);
    if (!reach) return;
    snprintf(text + used, LONGEST_OVERRUNS - used, "%s%s at least %lu %s %s of %s",
             used ? "; " : "", verb, (unsigned long)reach, reach == 1 ? "byte" : "bytes",
             side == END ? "past the end" : "before the start", buf->label);
}

/* Each overrun so far, writes first, or "". `read_verb` is for those that changed no canary. */
static const char *overruns(const char *read_verb) {
    static char text[LONGEST_OVERRUNS];
    const buffer *end = trap.buffers + trap.buffer_count;
    *text = 0;
    for (const buffer *buf = trap.buffers; buf < end; buf++)
        for (int side = END; side <= START; side++)
            add_overrun(text, "wrote", buf->wrote[side], side, buf);
    for (const buffer *buf = trap.buffers; buf < end; buf++)
        for (int side = END; side <= START; side++)
            if (!buf->wrote[side]) add_overrun(text, read_verb, buf->read[side], side, buf);
    return text;
}

static int is_in_a_guard(const region *guarded, uintptr_t address) {
    uintptr_t start = (uintptr_t)guarded->memory, end = start + guarded->size;
    return (address >= start - GUARD && address < start) ||
           (address >= end && address < end + GUARD);
}

/* Note an overrun, and open its page. Gives 0 if the kernel is to be left to crash. */
static int open_page_at(uint8_t *address) {
    uint8_t *page = address - (uintptr_t)address % trap.page_size;
    for (size_t i = 0; i < trap.opened; i++)
        if (trap.pages[i] == page) return 1; /* another thread came first */
    for (buffer *buf = trap.buffers; buf < trap.buffers + trap.buffer_count; buf++) {
        if (!is_in_a_guard(&buf->region, (uintptr_t)address)) continue;
        note_reach(buf, buf->read, address);
        send_text("overran", overruns("went")); /* at once, since the kernel may never return */
        if (trap.opened == MOST_OPENED || mprotect(page, trap.page_size, PROT_READ | PROT_WRITE))
            return 0;
        memset(page, buf->canary, trap.page_size);
        trap.owners[trap.opened] = buf;
        trap.pages[trap.opened++] = page;
        return 1;
    }
    return 0;
}

static void handle_fault(int number, siginfo_t *info, void *context) {
    int is_fault = info->si_code > 0; /* otherwise someone sent the signal */
    (void)context;
    while (__sync_lock_test_and_set(&trap.lock, 1)) continue;
    /* If no page is opened, the instruction will fault again, and meet the usual handler. */
    if (!is_fault || !open_page_at(info->si_addr)) sigaction(SIGSEGV, &trap.usual_action, NULL);
    __sync_lock_release(&trap.lock);
    if (!is_fault) raise(number);
}

/* Run a kernel, and note in the buffers how far outside them it went. */
static int32_t run_trapped(kernel_function *function, const opcert_call *call, char *message) {
    struct sigaction ours = {.sa_flags = SA_SIGINFO};
    ours.sa_sigaction = handle_fault;
    trap.page_size = (size_t)sysconf(_SC_PAGESIZE);
    sigaction(SIGSEGV, &ours, &trap.usual_action);
    int32_t status = function(call, message);
    sigaction(SIGSEGV, &trap.usual_action, NULL);
    while (trap.opened) {
        uint8_t *page = trap.pages[--trap.opened];
        note_changed_canaries(trap.owners[trap.opened], page, trap.page_size);
        mprotect(page, trap.page_size, PROT_NONE);
    }
    for (buffer *buf = trap.buffers; buf < trap.buffers + trap.buffer_count; buf++) {
        note_changed_canaries(buf, buf->data - buf->canaries[START], buf->canaries[START]);
        note_changed_canaries(buf, buf->data + buf->size, buf->canaries[END]);
    }
    return status;
}
