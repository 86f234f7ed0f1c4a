/* Reads elements of any type, for the steps that take typed arrays. */
#ifndef KERNELS_STEPS_ELEMENT_H
#define KERNELS_STEPS_ELEMENT_H

#include "kernels/backend/op.h"
#include "proto/format.h"

#include <string.h>

SHARED_CODE uint32_t element_bytes(uint64_t type)
{
#define X(symbol, number, name, bytes) type == (number) ? (bytes):
    return TYPE_TABLE(X) 1; // NOLINT(bugprone-branch-clone): several types have the same size
#undef X
}

SHARED_CODE double real_of_double_bits(uint64_t bits)
{
    double value = 0;

    memcpy(&value, &bits, sizeof value);
    return value;
}

SHARED_CODE double real_of_float_bits(uint32_t bits)
{
    float value = 0;

    memcpy(&value, &bits, sizeof value);
    return value;
}

SHARED_CODE double real_of_half(uint16_t half)
{
    const uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    const uint32_t rest = (uint32_t)(half & 0x7FFF) << 13;

    /* In a float's place, the exponent of a half is 112 too small. */
    return (half & 0x7C00) == 0x7C00 ? real_of_float_bits(sign | rest | 0x7F800000)
                                     : real_of_float_bits(sign | rest) * 0x1p112;
}

/* Loading is apart from converting, so that a GPU thread can have several loads in flight. The
 * elements are aligned to their size. */
SHARED_CODE uint64_t element_load(const void *elements, uint32_t bytes, uint64_t index)
{
    switch (bytes) {
    case sizeof(uint8_t):
        return ((const uint8_t *)elements)[index];
    case sizeof(uint16_t):
        return ((const uint16_t *)elements)[index];
    case sizeof(uint32_t):
        return ((const uint32_t *)elements)[index];
    default:
        return ((const uint64_t *)elements)[index];
    }
}

/* This is exact, except that it rounds an integer beyond 2^53. */
SHARED_CODE double element_value(uint64_t type, uint64_t bits)
{
    switch (type) {
    case TYPE_F32:
        return real_of_float_bits((uint32_t)bits);
    case TYPE_F16:
        return real_of_half((uint16_t)bits);
    case TYPE_BF16:
        return real_of_float_bits((uint32_t)bits << 16);
    case TYPE_F64:
        return real_of_double_bits(bits);
    case TYPE_I8:
        return (int8_t)bits;
    case TYPE_I16:
        return (int16_t)bits;
    case TYPE_I32:
        return (int32_t)bits;
    case TYPE_I64:
        return (double)(int64_t)bits;
    default:
        return (double)bits;
    }
}

SHARED_CODE double element_read(uint64_t type, const void *elements, uint64_t index)
{
    return element_value(type, element_load(elements, element_bytes(type), index));
}

#endif
