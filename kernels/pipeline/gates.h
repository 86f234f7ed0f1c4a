/* The parser's rules for the step `when`.
 *
 * A record that `when` names is a gate, which is open for an item if that record has boxes. `when`
 * does not become one of the pipeline's steps. Instead, each step and result after it lists the
 * gate, and the scheduler leaves them out while the gate is closed. */
#ifndef KERNELS_PIPELINE_GATES_H
#define KERNELS_PIPELINE_GATES_H

#include "kernels/pipeline/chains.h"

/* Checks the chain's `when` steps. Every chain has been linked to its source by now. */
enum status gates_check_chain(struct parser *parser, const struct chain *chain,
                              struct error *error);

/* Finds a chain that makes one of this chain's gates and is not yet placed, or returns NULL. */
struct chain *gates_find_unplaced(struct parser *parser, const struct chain *chain);

/* Call this for each step of a chain that is being placed. A `when` adds its gate to the chain, and
 * any other step gets the chain's gates. */
enum status gates_apply(struct parser *parser, struct chain *chain, struct step *step,
                        struct error *error);

#endif
