/* What the kernels share: walking strided tensors, and reading and writing their elements. */
#ifndef KERNELS_H
#define KERNELS_H

#include <opcert.h>

#define MAX_RANK 8

/* Visits the elements of a view in row-major order. */
typedef struct cursor {
    const char *at;
    int32_t rank;
    int64_t shape[MAX_RANK], step[MAX_RANK], index[MAX_RANK]; /* steps are in bytes */
} cursor;

/* `x` as it is seen when broadcast to the shape of `like`. */
cursor broadcast(const opcert_tensor *x, const opcert_tensor *like);

/* The current element. The cursor moves on, and after the last element is back at the first. */
static inline const void *next(cursor *c) {
    const char *element = c->at;
    for (int32_t axis = c->rank - 1; axis >= 0; axis--) {
        if (++c->index[axis] < c->shape[axis]) {
            c->at += c->step[axis];
            break;
        }
        c->at -= (c->shape[axis] - 1) * c->step[axis];
        c->index[axis] = 0;
    }
    return element;
}

/* For float16, bfloat16 and float32. A store rounds once, to nearest even. */
int is_real(int32_t dtype);
float load_real(const void *element, int32_t dtype);
void store_real(const opcert_tensor *y, int64_t i, float value);

void run_exp(const opcert_call *call);
void run_round(const opcert_call *call);
void run_addr(const opcert_call *call);
void run_expand(const opcert_call *call);
void run_transpose(const opcert_call *call);

#endif
