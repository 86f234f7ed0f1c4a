/* The part of compiling a plan that concerns models. */
#ifndef KERNELS_PIPELINE_MODEL_NODES_H
#define KERNELS_PIPELINE_MODEL_NODES_H

#include "kernels/pipeline/plan.h"

/* Refuses named arrays in the plan's parameters, unless only models read the job's input. */
enum status model_nodes_check_arrays(const struct plan *plan, struct error *error);

/* Completes the plan's last node, which is for that step, and sets the shape of its value. */
enum status model_node_make(struct plan *plan, const struct step *step, struct model_call *call,
                            struct error *error);

#endif
