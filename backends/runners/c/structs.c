/* Entries and calls, from a request into the structs of opcert.h. */
#include "../../opcert.h"
#include "cbor.c"

/* By opcert_dtype. */
static const struct {
    const char *name;
    int32_t size;
} dtypes[] = {
    {"", 0},          {"bool", 1},   {"int8", 1},          {"int16", 2},
    {"int32", 4},     {"int64", 8},  {"uint8", 1},         {"uint16", 2},
    {"uint32", 4},    {"uint64", 8}, {"float16", 2},       {"bfloat16", 2},
    {"float32", 4},   {"double", 8}, {"float8_e4m3fn", 1}, {"float8_e5m2", 1},
    {"complex64", 8},
};
#define DTYPE_COUNT ((int32_t)(sizeof dtypes / sizeof *dtypes))

static opcert_attr attr_struct(const char *name, const item *value) {
    opcert_attr attr = {.name = name, .type = OPCERT_ATTR_NONE, .count = (int64_t)value->count};
    if (value->kind == POSITIVE || value->kind == NEGATIVE || value->kind == BOOLEAN) {
        attr.type = value->kind == BOOLEAN ? OPCERT_ATTR_BOOL : OPCERT_ATTR_INT;
        attr.integer = value->integer;
        attr.real = (double)value->integer;
    } else if (value->kind == REAL) {
        attr.type = OPCERT_ATTR_FLOAT;
        attr.real = value->real;
    } else if (value->kind == TEXT) {
        attr.type = OPCERT_ATTR_STRING;
        attr.string = value->bytes;
    } else if (value->kind == ARRAY) {
        opcert_attr *items = allocated(value->count, sizeof *items);
        for (size_t i = 0; i < value->count; i++) items[i] = attr_struct("", &value->items[i]);
        attr.type = OPCERT_ATTR_LIST;
        attr.items = items;
    }
    return attr;
}

/* Fill in all of a tensor but its shape. `typed` is the map that has its dtype, unless the tensor
 * is absent. Gives 0 for an unknown dtype. */
static int tensor_struct(opcert_tensor *tensor, const item *specs, size_t slot, const item *typed) {
    const opcert_tensor absent = {
        .name = "", .format = "", .dtype = OPCERT_ABSENT, .rank = -1, .slot = (int32_t)slot};
    const item *dtype = member(typed, "dtype");
    *tensor = absent;
    for (int32_t code = 1; code < DTYPE_COUNT; code++) {
        if (!is_text(dtype, dtypes[code].name)) continue;
        tensor->name = member(&specs->items[slot], "name")->bytes;
        tensor->format = member(&specs->items[slot], "format")->bytes;
        tensor->dtype = code;
        tensor->item_size = dtypes[code].size;
    }
    return dtype == &nothing || tensor->dtype != OPCERT_ABSENT;
}

static void give_shape(opcert_tensor *tensor, const item *described) {
    const item *sizes = member(described, "shape"), *steps = member(described, "strides");
    int64_t *shape = allocated(sizes->count, 2 * sizeof *shape), *strides = shape + sizes->count;
    int64_t elements = 1;
    for (size_t axis = sizes->count; axis--;) {
        shape[axis] = sizes->items[axis].integer;
        strides[axis] = elements;
        elements *= shape[axis];
    }
    /* A view has strides of its own, unless it is empty. */
    for (size_t axis = 0; elements && axis < steps->count; axis++)
        strides[axis] = steps->items[axis].integer;
    tensor->shape = shape;
    tensor->strides = strides;
    tensor->rank = (int32_t)sizes->count;
}

/* The inputs or the outputs: of a call if there is one, or else of its entry. */
static opcert_tensor *tensor_structs(const item *entry, const item *call, const char *side,
                                     int64_t *count) {
    const item *specs = member(entry, side), *listed = call ? member(call, side) : specs;
    opcert_tensor *tensors = allocated(listed->count, sizeof *tensors);
    for (size_t i = 0; i < listed->count; i++) {
        const item *described = &listed->items[i];
        size_t slot = call ? (size_t)member(described, "slot")->integer : i;
        if (!tensor_struct(&tensors[i], specs, slot, described)) return NULL;
        if (call && tensors[i].dtype != OPCERT_ABSENT) give_shape(&tensors[i], described);
    }
    *count = (int64_t)listed->count;
    return tensors;
}

static int fill_all_but_attrs(opcert_call *out, const item *entry, const item *call) {
    out->op = member(entry, "op")->bytes;
    out->entry = member(entry, "bin_filename")->bytes;
    out->chip = member(entry, "chip")->bytes;
    out->inputs = tensor_structs(entry, call, "inputs", &out->input_count);
    out->outputs = tensor_structs(entry, call, "outputs", &out->output_count);
    return out->inputs && out->outputs;
}

/* For opcert_supports. Gives 0 if opcert.h lacks a dtype. */
static int entry_struct(opcert_call *out, const item *entry) {
    const item *specs = member(entry, "attrs");
    opcert_attr *attrs = allocated(specs->count, sizeof *attrs);
    out->attrs = attrs;
    for (const item *spec = specs->items; spec < specs->items + specs->count; spec++)
        if (member(spec, "selects")->integer)
            *attrs++ = attr_struct(member(spec, "name")->bytes, member(spec, "value"));
    out->attr_count = attrs - out->attrs;
    return fill_all_but_attrs(out, entry, NULL);
}

/* For opcert_prepare and opcert_run. Gives 0 if opcert.h lacks a dtype. */
static int call_struct(opcert_call *out, const item *entry, const item *call) {
    const item *given = member(call, "attrs");
    opcert_attr *attrs = allocated(given->count, sizeof *attrs);
    for (size_t i = 0; i < given->count; i++)
        attrs[i] = attr_struct(given->items[2 * i].bytes, &given->items[2 * i + 1]);
    out->attrs = attrs;
    out->attr_count = (int64_t)given->count;
    return fill_all_but_attrs(out, entry, call);
}
