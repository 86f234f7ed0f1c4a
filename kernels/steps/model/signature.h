/* What is known of a model without running it. It has no pointers, because the worker writes it in
 * memory that the supervisor maps too. */
#ifndef KERNELS_STEPS_MODEL_SIGNATURE_H
#define KERNELS_STEPS_MODEL_SIGNATURE_H

#include "proto/format.h"

#include <stddef.h>

#define MODEL_SYMBOLS_MAX 64U
#define MODEL_SYMBOL_BYTES 48U

/* A dimension is its size, or one of these. Symbol i is DIMENSION_SYMBOL - i. */
#define DIMENSION_UNNAMED (-1)
#define DIMENSION_SYMBOL (-2)
#define RANK_UNKNOWN UINT8_MAX

/* An input or an output. */
struct model_port {
    char name[MODEL_PORT_NAME_MAX + 1];
    uint8_t type; /* U8 for bool; TYPE_COUNT for what cubatch cannot carry, such as strings */
    uint8_t rank;
    int64_t dimensions[RANK_MAX];
};

/* The inputs are those that a run must give, and so not weights that it could replace. */
struct model_signature {
    uint8_t input_count;
    uint8_t output_count;
    struct model_port inputs[MODEL_INPUTS_MAX];
    struct model_port outputs[MODEL_OUTPUTS_MAX];
    char symbols[MODEL_SYMBOLS_MAX][MODEL_SYMBOL_BYTES]; /* perhaps cut short; for messages */
};

/* An input or an output of a run with one item. A batch axis is first, with a size of 1. Unused
 * dimensions are 0, so that arrays can be compared as bytes. */
struct model_array {
    uint32_t type;
    uint32_t rank;
    uint64_t dimensions[RANK_MAX];
};

uint64_t model_array_bytes(const struct model_array *array);

/* Writes a phrase such as "f32 (batch, 3, 224, 224)". */
#define PORT_TEXT_BYTES 128U
const char *model_port_text(const struct model_signature *signature, const struct model_port *port,
                            char text[PORT_TEXT_BYTES]);

#endif
