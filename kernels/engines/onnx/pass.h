/* A pass is one run of a session's model: items go in as rows, and results come out of rows. */
#ifndef KERNELS_ENGINES_ONNX_PASS_H
#define KERNELS_ENGINES_ONNX_PASS_H

#include "kernels/engines/onnx/session.h"

/* It starts as zeros, and holds its tensors until pass_clear. */
struct pass {
    struct tensors tensors;
    OrtIoBinding *binding;
    OrtValue **values; /* of the outputs */
    size_t value_count;
};

enum status pass_allocate_inputs(struct model_session *session, const struct pass_shape *shape,
                                 struct pass *pass, struct error *error);

/* Rows with no item are zeros, and so are all rows if `batch` is NULL. */
enum status pass_gather(struct model_session *session, const struct pass_shape *shape,
                        const struct tensors *tensors, const struct model_batch *batch,
                        struct error *error);

/* Puts the model's work in the stream, and sets the outputs. */
enum status pass_start(struct model_session *session, const struct pass_shape *shape,
                       struct pass *pass, struct error *error);

/* It writes nothing unless every output that the batch wants has the right shape. */
enum status pass_scatter(struct model_session *session, const struct pass_shape *shape,
                         const struct tensors *tensors, const struct model_batch *batch,
                         struct error *error);

void pass_clear(struct model_session *session, struct pass *pass);

/* Whether `whole` is `row_count` arrays like `one`, joined along a first axis of size 1. */
bool array_has_rows(const struct model_array *whole, const struct model_array *one,
                    uint64_t row_count);

#endif
