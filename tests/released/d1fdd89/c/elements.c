/* Cursors, and the 16-bit floats that C99 lacks. */
#include <math.h>

#include "kernels.h"

cursor broadcast(const opcert_tensor *x, const opcert_tensor *like) {
    cursor c = {.at = x->data, .rank = like->rank};
    for (int32_t axis = 0; axis < c.rank; axis++) {
        int32_t own = axis - (like->rank - x->rank);
        c.shape[axis] = like->shape[axis];
        c.step[axis] = own < 0 || x->shape[own] == 1 ? 0 : x->strides[own] * x->item_size;
    }
    return c;
}

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Drop the low bits, rounding to nearest even. A carry runs on into the exponent, as it should. */
static uint32_t shifted(uint32_t bits, int count) {
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

/* float32's exponent bias less float16's, in float32's exponent field. */
#define REBIAS ((127u - 15u) << 23)

static float from_float16(uint16_t half) {
    uint32_t size = half & 0x7fff;
    float value = size >= 0x7c00  ? float_of(0x7f800000 | size << 13)
                  : size < 0x0400 ? (float)size * 0x1p-24f
                                  : float_of((size << 13) + REBIAS);
    return half & 0x8000 ? -value : value;
}

static uint16_t to_float16(float value) {
    float size = fabsf(value);
    uint32_t half = isnan(size)       ? 0x7e00
                    : size >= 0x1p16f ? 0x7c00
                    : size < 0x1p-14f ? (uint32_t)rintf(size * 0x1p24f)
                                      : shifted(bits_of(size) - REBIAS, 13);
    return (uint16_t)(half | (bits_of(value) >> 16 & 0x8000));
}

static uint16_t to_bfloat16(float value) {
    return (uint16_t)(isnan(value) ? 0x7fc0 : shifted(bits_of(value), 16));
}

int is_real(int32_t dtype) {
    return dtype == OPCERT_FLOAT16 || dtype == OPCERT_BFLOAT16 || dtype == OPCERT_FLOAT32;
}

float load_real(const void *element, int32_t dtype) {
    if (dtype == OPCERT_FLOAT32) return *(const float *)element;
    uint16_t bits = *(const uint16_t *)element;
    return dtype == OPCERT_FLOAT16 ? from_float16(bits) : float_of((uint32_t)bits << 16);
}

void store_real(const opcert_tensor *y, int64_t i, float value) {
    if (y->dtype == OPCERT_FLOAT32)
        ((float *)y->data)[i] = value;
    else
        ((uint16_t *)y->data)[i] = (y->dtype == OPCERT_FLOAT16 ? to_float16 : to_bfloat16)(value);
}
