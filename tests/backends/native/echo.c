/* Declines each call with all that it was given, as JSON, and logs the other functions' calls. */
#include <opcert.h>
#include <stdlib.h>

static char log_[4096];
static int prepared;

#define SAY(...) (out += sprintf(out, __VA_ARGS__))

static char *tensors(char *out, const opcert_tensor *t, int64_t count) {
    SAY("[");
    for (int64_t i = 0; i < count; i++, t++) {
        SAY("%s[\"%s\",\"%s\",%d,%d,%d,[", i ? "," : "", t->name, t->format, t->slot, t->dtype,
            t->item_size);
        for (int32_t axis = 0; axis < t->rank; axis++)
            SAY("%s[%d,%d]", axis ? "," : "", (int)t->shape[axis], (int)t->strides[axis]);
        SAY("],%d]", t->data ? (int)((uintptr_t)t->data % 256) : -1);
    }
    return SAY("]");
}

static char *value(char *out, const opcert_attr *attr) {
    switch (attr->type) {
    case OPCERT_ATTR_BOOL: return SAY("%s", attr->integer ? "true" : "false");
    case OPCERT_ATTR_INT: return SAY("%lld", (long long)attr->integer);
    case OPCERT_ATTR_FLOAT: return SAY("%.17e", attr->real);
    case OPCERT_ATTR_STRING: return SAY("\"%.*s\"", (int)attr->count, attr->string);
    case OPCERT_ATTR_LIST:
        SAY("[");
        for (int64_t i = 0; i < attr->count; i++)
            out = value(SAY("%s", i ? "," : ""), &attr->items[i]);
        return SAY("]");
    default: return SAY("null");
    }
}

static void echo(char *out, const opcert_call *call) {
    SAY("{\"names\":[\"%s\",\"%s\",\"%s\"],\"prepared\":%d", call->op, call->entry,
        call->chip ? call->chip : "(none)", prepared);
    out = tensors(SAY(",\"inputs\":"), call->inputs, call->input_count);
    out = tensors(SAY(",\"outputs\":"), call->outputs, call->output_count);
    SAY(",\"attrs\":{");
    for (int64_t i = 0; i < call->attr_count; i++) {
        const char *name = call->attrs[i].name;
        out = value(SAY("%s\"%s\":", i ? "," : "", name), opcert_attr_named(call, name));
    }
    SAY("}}");
}

int32_t opcert_abi_version(void) { return OPCERT_ABI_VERSION; }

int32_t opcert_open(const char *device, const opcert_pair *options, char *message) {
    char *out = log_;
    if (device && strcmp(device, "npu:9") == 0) return opcert_fail(message, "there is no npu:9");
    SAY("%s", device ? device : "(none)");
    for (; options->key; options++) SAY(" %s=%s", options->key, options->value);
    prepared = 0;
    return OPCERT_OK;
}

void opcert_close(void) { strcpy(log_, "closed"); }

void opcert_declare(opcert_declarations *declarations) {
    declarations->alignment = 256;
    declarations->over_read = 32;
    declarations->flushes_subnormals =
        OPCERT_DTYPE_BIT(OPCERT_FLOAT32) | OPCERT_DTYPE_BIT(OPCERT_BFLOAT16);
    declarations->max_rank = 5;
    declarations->max_elements = INT64_C(1) << 33;
    declarations->shape_pool = 7;
    declarations->strided = 1;
    declarations->degenerate_shapes = 0;
}

const opcert_pair *opcert_describe(void) {
    static const opcert_pair pairs[] = {{"log", log_}, {NULL, NULL}};
    return pairs;
}

int32_t opcert_supports(const opcert_call *entry) {
    echo(log_, entry);
    return strcmp(entry->op, "Missing") != 0;
}

int32_t opcert_prepare(const opcert_call *call, char *message) {
    prepared++;
    return strcmp(call->op, "Hard") == 0 ? opcert_fail(message, "no registers") : OPCERT_OK;
}

int32_t opcert_run(const opcert_call *call, char *message) {
    echo(message, call);
    return OPCERT_UNSUPPORTED;
}
