/* Running one call twice, with a guard after each tensor and then before, and sending its outcome.
 */
#include "trap.c"

/* After a run this long, the time limit is started afresh: it is for one run, not for all. */
#define SLOW_SECONDS 0.005

enum function { RUN, PREPARE };

typedef struct guarded_call {
    opcert_call call;
    buffer **outputs; /* of those that are present */
    size_t output_count;
    /* The distinct sets of outputs. A kernel may take another path at another address. */
    const uint8_t **results[4]; /* two sides, and at most two poisons on each */
    size_t result_count;
    const uint8_t **latest; /* the set that the latest run gave */
    char changed[200];
    /* A byte for each element of one output, and the set of outputs that shows those elements. */
    const uint8_t *unwritten, **shown;
    size_t unwritten_output;
    /* Set if the call did not return its outputs. */
    const char *kind, *why;
    char message[OPCERT_MESSAGE_SIZE + 1];
} guarded_call;

static void make_buffers(guarded_call *g, const item *described) {
    const opcert_call *call = &g->call;
    buffer *all = allocated((uint64_t)(call->input_count + call->output_count), sizeof *all);
    buffer **inputs = allocated((uint64_t)call->input_count, sizeof *inputs);
    size_t count = 0;
    g->outputs = allocated((uint64_t)call->output_count, sizeof *g->outputs);
    for (int64_t i = 0; i < call->input_count; i++) {
        opcert_tensor *x = (opcert_tensor *)&call->inputs[i];
        if (x->dtype == OPCERT_ABSENT) continue;
        all[count] = buffer_for(count, x, i, &member(described, "inputs")->items[i]);
        inputs[i] = &all[count++];
    }
    for (int64_t k = 0; k < call->output_count; k++) {
        opcert_tensor *y = (opcert_tensor *)&call->outputs[k];
        const item *over = member(&member(described, "outputs")->items[k], "over");
        if (over != &nothing) {
            buffer *under = inputs[over->integer];
            g->outputs[g->output_count++] = under;
            under->overlay = y;
            y->strides = under->tensor->strides;
        } else if (y->dtype != OPCERT_ABSENT) {
            all[count] = buffer_for(count, y, k, NULL);
            g->outputs[g->output_count++] = &all[count++];
        }
    }
    trap.buffers = all;
    trap.buffer_count = count;
}

static void send_compiling(int is_compiling) {
    begin("compiling");
    put_bool(is_compiling);
    send_message();
}

/* Note why the call gives no outputs. Gives 0, for its caller to return. */
static int ended(guarded_call *g, const char *kind, const char *why) {
    g->kind = kind;
    g->why = why;
    return 0;
}

/* Fill the buffers and call the library once. Gives 0 if that ends the call. */
static int run_once(guarded_call *g, enum function function, enum side side, const fill *with) {
    const int prepares = function == PREPARE;
    for (size_t i = 0; i < trap.buffer_count; i++) place(&trap.buffers[i], side, with);
    memset(g->message, 0, sizeof g->message);
    if (prepares) send_compiling(1);
    double began = seconds_now();
    int32_t status = run_trapped(prepares ? library.prepare : library.run, &g->call, g->message);
    if (prepares || seconds_now() - began > SLOW_SECONDS) send_compiling(0);
    if (*overruns("read")) return ended(g, "out_of_bounds", overruns("read"));
    if (status == OPCERT_UNSUPPORTED)
        return ended(g, "declined", *g->message ? g->message : "no reason given");
    if (status != OPCERT_OK)
        return ended(g, "exception",
                     failure_of(prepares ? "opcert_prepare" : "opcert_run", status, g->message));
    for (size_t i = 0; i < trap.buffer_count && !*g->changed; i++) {
        int64_t element = first_change(&trap.buffers[i]);
        if (element >= 0)
            sprintf(g->changed, "%s was changed, first at element %lld of its buffer",
                    trap.buffers[i].label, (long long)element);
    }
    return 1;
}

static size_t size_of(const guarded_call *g, size_t k) { return dense_size(g->outputs[k]->tensor); }

/* Point `latest` at the present outputs, and copy them into `results` unless they are there. */
static void keep_outputs(guarded_call *g) {
    const uint8_t **now = allocated(g->output_count, sizeof *now);
    for (size_t k = 0; k < g->output_count; k++) now[k] = contents_of(g->outputs[k]);
    for (size_t known = 0; known < g->result_count; known++) {
        size_t k = 0;
        while (k < g->output_count && !memcmp(now[k], g->results[known][k], size_of(g, k))) k++;
        if (k == g->output_count) {
            g->latest = g->results[known];
            return;
        }
    }
    for (size_t k = 0; k < g->output_count; k++)
        now[k] = memcpy(allocated(size_of(g, k), 1), now[k], size_of(g, k));
    g->results[g->result_count++] = now;
    g->latest = now;
}

/* The first element from `start` on that is all poison, or the number of elements. */
static size_t next_poisoned(const buffer *buf, const uint8_t *values, size_t start,
                            uint8_t poison) {
    size_t width = (size_t)buf->tensor->item_size, count = (size_t)opcert_elements(buf->tensor);
    if (buf->overlay) return count; /* it starts with the input's values */
    for (; start < count; start++) {
        size_t byte = 0;
        while (byte < width && values[start * width + byte] == poison) byte++;
        if (byte == width) break;
    }
    return start;
}

static int holds_poison(const guarded_call *g, const fill *with) {
    for (size_t k = 0; k < g->output_count; k++) {
        size_t first = next_poisoned(g->outputs[k], g->latest[k], 0, with->poison);
        if (first < (size_t)opcert_elements(g->outputs[k]->tensor)) return 1;
    }
    return 0;
}

/* Mark the elements of an output that held one poison after one run, and the other after another.
 */
static void mark_unwritten(guarded_call *g, size_t k, const uint8_t *before, const fill *first,
                           const fill *second) {
    const buffer *buf = g->outputs[k];
    size_t count = (size_t)opcert_elements(buf->tensor), again = 0;
    uint8_t *marks = memset(allocated(count, 1), 0, count);
    for (size_t i = 0; (i = next_poisoned(buf, before, i, first->poison)) < count; i++) {
        if (again <= i) again = next_poisoned(buf, g->latest[k], i, second->poison);
        if (again != i) continue;
        marks[i] = 1;
        g->unwritten = marks;
        g->unwritten_output = k;
        g->shown = g->latest;
    }
}

/* An element that holds the poison may just be right, so the other poison is then tried too. */
static int run_against(guarded_call *g, enum side side, const fill *first, const fill *second) {
    if (!run_once(g, RUN, side, first)) return 0;
    keep_outputs(g);
    if (!holds_poison(g, first)) return 1;
    const uint8_t **before = g->latest;
    if (!run_once(g, RUN, side, second)) return 0;
    keep_outputs(g);
    for (size_t k = 0; k < g->output_count && !g->unwritten; k++)
        mark_unwritten(g, k, before[k], first, second);
    return 1;
}

static void put_outputs(const guarded_call *g, const uint8_t **values) {
    put_head(ARRAY, g->output_count);
    for (size_t k = 0; k < g->output_count; k++) {
        const opcert_tensor *y =
            g->outputs[k]->overlay ? g->outputs[k]->overlay : g->outputs[k]->tensor;
        put_head(MAP, 3);
        put_pair("dtype", dtypes[y->dtype].name);
        put_text("shape");
        put_head(ARRAY, (uint64_t)y->rank);
        for (int32_t axis = 0; axis < y->rank; axis++) put_integer(y->shape[axis]);
        put_text("data");
        put_bytes(values[k], size_of(g, k));
    }
}

static void put_returned(const guarded_call *g) {
    put_head(MAP, *g->changed ? 4 : 3);
    put_pair("kind", "returned");
    if (*g->changed) put_pair("changed", g->changed);
    put_text("outputs");
    put_outputs(g, g->unwritten ? g->shown : g->results[0]);
    if (g->unwritten) {
        put_text("unwritten");
        put_head(MAP, 2);
        put_text("output");
        put_integer((int64_t)g->unwritten_output);
        put_text("marks");
        put_bytes(g->unwritten, (size_t)opcert_elements(g->outputs[g->unwritten_output]->tensor));
    } else {
        put_text("alternatives");
        put_head(ARRAY, g->result_count - 1);
        for (size_t i = 1; i < g->result_count; i++) put_outputs(g, g->results[i]);
    }
}

static void run_against_both_guards(guarded_call *g) {
    if (library.prepare && !run_once(g, PREPARE, END, &fills[0])) return;
    if (!run_against(g, END, &fills[0], &fills[1])) return;
    run_against(g, START, &fills[1], &fills[0]);
}

/* Run a call and send its outcome. Gives 0 if the rest of the batch is not to be run. */
static int run_call(const item *entry, const item *described) {
    guarded_call g = {.kind = NULL};
    if (!call_struct(&g.call, entry, described)) {
        ended(&g, "declined", "opcert.h lacks one of its dtypes");
    } else {
        make_buffers(&g, described);
        run_against_both_guards(&g);
    }
    begin("outcome");
    if (g.kind) {
        put_head(MAP, 2);
        put_pair("kind", g.kind);
        put_pair("message", g.why);
    } else {
        put_returned(&g);
    }
    send_message();
    return !g.kind || !strcmp(g.kind, "declined");
}
