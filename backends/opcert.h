/* The C interface of opcert: build a shared library that defines the functions below, then run
 *
 *     opcert run --backend path/to/libkernels.so
 *
 * Only opcert_abi_version and opcert_run are required. There is nothing to link against.
 * This header is C99 and C++11.
 *
 * Everything that opcert passes in is opcert's, and is valid until the function returns.
 * Everything that a function returns stays the library's, and is copied at once.
 * Strings are UTF-8 and end in NUL. Calls come from one thread, one at a time.
 *
 * Within one version no layout, value or meaning changes. New dtypes and attribute types may be
 * added to it, so decline what you do not know.
 */
#ifndef OPCERT_H
#define OPCERT_H

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define OPCERT_ABI_VERSION 1

#if defined(__GNUC__)
#define OPCERT_EXPORT __attribute__((visibility("default")))
#else
#define OPCERT_EXPORT
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Any status except these two is a failure, so a library can return its own error codes.
 * OPCERT_UNSUPPORTED is far from the usual ones, so that no error is mistaken for it. */
#define OPCERT_OK 0
#define OPCERT_UNSUPPORTED 0x6f7063
#define OPCERT_FAILED 1

/* The size of each `message` buffer. It starts empty, and is read when the status is not OK. */
#define OPCERT_MESSAGE_SIZE 1024

enum opcert_dtype {
    OPCERT_ABSENT = 0, /* an optional tensor that the entry, or this call, leaves out */
    OPCERT_BOOL = 1,   /* one byte: 0 or 1 in an input; in an output, non-zero is true */
    OPCERT_INT8 = 2,
    OPCERT_INT16 = 3,
    OPCERT_INT32 = 4,
    OPCERT_INT64 = 5,
    OPCERT_UINT8 = 6,
    OPCERT_UINT16 = 7,
    OPCERT_UINT32 = 8,
    OPCERT_UINT64 = 9,
    OPCERT_FLOAT16 = 10,
    OPCERT_BFLOAT16 = 11,
    OPCERT_FLOAT32 = 12,
    OPCERT_FLOAT64 = 13,
    OPCERT_FLOAT8_E4M3FN = 14,
    OPCERT_FLOAT8_E5M2 = 15,
    OPCERT_COMPLEX64 = 16
};

#define OPCERT_DTYPE_BIT(dtype) (UINT64_C(1) << (dtype))

typedef struct opcert_tensor {
    /* The element whose indices are all 0. An input's memory must not be changed,
     * unless an output lies over it: see opcert_call.outputs.
     * An empty tensor's pointer is not NULL, and an absent one's is. */
    void *data;
    const int64_t *shape; /* `rank` sizes */
    /* `rank` strides, in elements, none negative. They are the dense row-major ones, except in
     * the inputs of a library that declares `strided`, and in the outputs that lie over those. */
    const int64_t *strides;
    const char *name;   /* the spec's, for messages: bind by position */
    const char *format; /* the spec's, such as "ND" or "NCHW" */
    int32_t dtype;      /* an opcert_dtype */
    int32_t item_size;  /* the bytes in one element */
    int32_t rank;
    int32_t slot; /* its position in the spec; the tensors of a dynamic input or output share one */
} opcert_tensor;

enum opcert_attr_type {
    OPCERT_ATTR_NONE = 0,
    OPCERT_ATTR_BOOL = 1,
    OPCERT_ATTR_INT = 2,
    OPCERT_ATTR_FLOAT = 3,
    OPCERT_ATTR_STRING = 4,
    OPCERT_ATTR_LIST = 5
};

/* An attribute, or one item of a list. Fields that its type does not use are 0 or NULL. */
typedef struct opcert_attr {
    const char *name;                /* "" for an item */
    int64_t type;                    /* an opcert_attr_type */
    int64_t integer;                 /* BOOL, INT */
    double real;                     /* FLOAT, and the nearest double to a BOOL or INT */
    const char *string;              /* STRING */
    const struct opcert_attr *items; /* LIST; an item may be a list itself */
    int64_t count;                   /* the items of a LIST, or the bytes of a STRING */
} opcert_attr;

typedef struct opcert_call {
    const char *op;    /* the spec's op_type, such as "Exp" */
    const char *entry; /* the spec's bin_filename */
    const char *chip;  /* the chip whose folder held the spec, or NULL */
    /* In spec order. An absent tensor keeps its place, and a dynamic one adds all its tensors. */
    const opcert_tensor *inputs;
    /* Allocated by opcert; write every element. An output that the operator writes in place has
     * the `data` and `strides` of its input, and needs only the elements that change. */
    const opcert_tensor *outputs;
    const opcert_attr *attrs; /* every attribute of the operator, defaults included */
    int64_t input_count;
    int64_t output_count;
    int64_t attr_count;
} opcert_call;

/* A list of pairs ends with one whose key is NULL. */
typedef struct opcert_pair {
    const char *key;
    const char *value;
} opcert_pair;

#define OPCERT_NO_LIMIT (-1)

/* A library's capabilities. The report shows each field that differs from its default. */
typedef struct opcert_declarations {
    /* Each `data` is a multiple of this and of item_size. A power of two to 4096; default 1. */
    int64_t alignment;
    /* How many bytes of garbage past a tensor's end a kernel may read, to 2^20; default 0. */
    int64_t over_read;
    /* OPCERT_DTYPE_BIT of each dtype whose subnormals may act as zero in arithmetic; default 0. */
    uint64_t flushes_subnormals;
    /* Cases past these limits are not run, which makes the result partial. Default NO_LIMIT. */
    int64_t max_rank;
    int64_t max_elements;
    /* For a library that compiles per shape: the most shapes in one test. Default NO_LIMIT. */
    int64_t shape_pool;
    /* 1: inputs may be non-contiguous views. Default 0. */
    int32_t strided;
    /* 0: no empty tensors, and no rank-0 result of data movement. Default 1. */
    int32_t degenerate_shapes;
} opcert_declarations;

/* Required. Return OPCERT_ABI_VERSION. */
OPCERT_EXPORT int32_t opcert_abi_version(void);

/* Required. Compute the outputs, and return once all work on them has finished.
 * Each case is run at least twice, with its tensors at other addresses. */
OPCERT_EXPORT int32_t opcert_run(const opcert_call *call, char *message);

/* The backend's name, asked before opcert_open. Without this, libkernels.so is "kernels". */
OPCERT_EXPORT const char *opcert_name(void);

/* Initialise the device, in each new process. `device` is --device or NULL, and `options` holds
 * each --option. */
OPCERT_EXPORT int32_t opcert_open(const char *device, const opcert_pair *options, char *message);

OPCERT_EXPORT void opcert_close(void);

/* Called after opcert_open, with the defaults filled in. */
OPCERT_EXPORT void opcert_declare(opcert_declarations *declarations);

/* The shortcuts that the kernels take by design, as --allow names them: "tf32 fast-functions".
 * Called after opcert_open. */
OPCERT_EXPORT const char *opcert_allowances(void);

/* Versions and hardware, for the report. The key "device" names the device in use. */
OPCERT_EXPORT const opcert_pair *opcert_describe(void);

/* Non-zero if there is a kernel for an entry. There is one tensor for each slot, with rank -1 and
 * no data, shape or strides; and the only attributes are those that the entry fixes. */
OPCERT_EXPORT int32_t opcert_supports(const opcert_call *entry);

/* Compile for a call, under a longer time limit. Called once before the runs of each case, with
 * its inputs' values. What it writes to an output is dropped. */
OPCERT_EXPORT int32_t opcert_prepare(const opcert_call *call, char *message);

static inline int64_t opcert_elements(const opcert_tensor *tensor) {
    int64_t count = tensor->dtype != OPCERT_ABSENT;
    for (int32_t axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
    return count;
}

/* NULL if the call has no attribute of this name. */
static inline const opcert_attr *opcert_attr_named(const opcert_call *call, const char *name) {
    for (int64_t i = 0; i < call->attr_count; i++)
        if (strcmp(call->attrs[i].name, name) == 0) return &call->attrs[i];
    return NULL;
}

/* As in `return opcert_decline(message, "no kernel for rank 8");` */
static inline int32_t opcert_decline(char *message, const char *why) {
    snprintf(message, OPCERT_MESSAGE_SIZE, "%s", why);
    return OPCERT_UNSUPPORTED;
}

static inline int32_t opcert_fail(char *message, const char *why) {
    snprintf(message, OPCERT_MESSAGE_SIZE, "%s", why);
    return OPCERT_FAILED;
}

#ifdef __cplusplus
}
#endif

#endif
