/* What a session remembers of the shapes that it has run, and its CUDA graphs for them. */
#ifndef KERNELS_ENGINES_ONNX_SHAPES_H
#define KERNELS_ENGINES_ONNX_SHAPES_H

#include "kernels/engines/onnx/stream.h"
#include "kernels/steps/model/trials.h"

#define SHAPES_KEPT 32U
#define LARGEST_KEPT 16U

/* The inputs of one pass through the model. */
struct pass_shape {
    struct trial_inputs item; /* with the model's own types */
    uint64_t row_count;       /* with the padding; 1 if there is no batch axis */
};

/* Where a pass has its inputs and outputs. */
struct tensors {
    uint8_t *inputs[MODEL_INPUTS_MAX];
    uint8_t *outputs[MODEL_OUTPUTS_MAX];
    struct model_array output_shapes[MODEL_OUTPUTS_MAX];
};

struct shape_entry {
    struct pass_shape shape;
    uint64_t last_use;
    uint64_t use_count;
    uint64_t wasted_ns;     /* on running the graphs of larger batches in its place */
    uint64_t last_waste_ns; /* when that last happened */
    unsigned failed_captures;
    struct graph *graph;
    /* A graph's memory is free between runs, and all of a session's graphs share it. */
    struct tensors tensors;
    uint64_t best_ns; /* the graph's quickest run, or 0 if the next must measure it */
};

/* All zeros is an empty table. */
struct shapes {
    uint64_t use_count;
    struct shape_entry entries[SHAPES_KEPT];
    uint32_t largest_count;
    struct pass_shape largest[LARGEST_KEPT]; /* Each is the largest in some way. */
};

/* Each size of batch needs its own graph, so there are only 13 sizes. */
uint64_t shapes_pad_finely(uint64_t row_count);

/* Without graphs there are 8, because a convolution keeps its plans for no more than that. */
uint64_t shapes_pad_coarsely(uint64_t row_count);

/* Returns the shape's own entry, or one with a graph for more rows, while making its own graph
 * would cost more than the padding has. A new entry replaces the one that was used longest ago. */
struct shape_entry *shapes_choose(struct shapes *shapes, const struct pass_shape *shape,
                                  bool may_pad, const struct stream *stream);

/* Whether an earlier pass was at least as large in every dimension. */
bool shapes_cover(const struct shapes *shapes, const struct pass_shape *shape);
void shapes_add_largest(struct shapes *shapes, const struct pass_shape *shape);

void shapes_drop_graphs(struct shapes *shapes, const struct stream *stream);

#endif
