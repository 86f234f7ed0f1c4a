/* Prints the lines of one input, and writes its output files. */
#ifndef CLIENT_CLI_COMMANDS_RUN_RESULTS_H
#define CLIENT_CLI_COMMANDS_RUN_RESULTS_H

#include "client/cli/commands/run_state.h"

/* The results of one item, or of a stack of items that have the same layouts. */
struct item_results {
    uint64_t first_item; /* This counts from where the input was last opened. */
    uint32_t count;
    double time; /* This is NaN unless the item is a frame of a coded video. */
    bool is_damaged;
    const struct cubatch_layout *layouts;
    const void *const *results; /* Each has `count` results, one after another. */
};

/* Checks that the outputs suit the input. With `has_shapes`, it also creates each file that is sure
 * to be needed. The others are created for their first result. */
bool results_begin(struct stream *stream, bool has_shapes, struct problem *problem);

/* Writes the arrays, and then prints the lines. The line of an item that goes in pieces is left
 * out: print that from its last piece, with results_print. */
bool results_deliver(struct stream *stream, const struct item_results *items,
                     struct problem *problem);
bool results_print(const struct stream *stream, const struct item_results *items,
                   struct problem *problem);

/* Warns of damage, once for each input. `cause` may be NULL. */
void results_report_damage(struct stream *stream, const char *cause);

/* results_commit gives the files their names. results_close discards those that have none. */
bool results_commit(struct stream *stream, struct problem *problem);
void results_close(struct stream *stream);

#endif
