/* An item that would take too long for one batch is a long item. It runs in phases: the upload of
 * each input, then each node, and then the download of each result. A batch has either a portion
 * of one phase, or some whole phases. The item keeps its scratch from the first to the last.
 *
 * A staged item has the same phases. An engine runs some of them, and those that lie between two
 * such phases are a stage. A short stage goes whole, in a batch with other items' stages.
 *
 * A stage also ends before a phase whose gates are not yet known. The phases behind a closed gate
 * are left out. If an item then has none left, or its last is an engine's, it gets an empty stage,
 * which writes its records. */
#ifndef DAEMON_WORKER_RUN_PHASES_H
#define DAEMON_WORKER_RUN_PHASES_H

#include "daemon/worker/run/estimate.h"

/* What one batch does of a long item. */
struct cut {
    uint32_t nodes;         /* a bit for each of the plan's nodes that it runs */
    uint64_t values;        /* a bit for each value that it copies */
    struct portion portion; /* Its total is 0 if the phases are whole. */
    uint64_t moved_bytes;
    uint64_t cost_ns;
};

/* Sets the job's position to the start of its next item. */
void phases_begin(struct job *job);

/* Reads the gates that the item has made so far, and moves past the phases that they close. None
 * of the job's slices is running. */
void phases_pass_gates(struct job *job);

/* Takes about `slice_ns` of work from the job's position, and moves the position on. */
struct cut phases_take(const struct estimator *estimator, struct job *job, uint64_t slice_ns);

/* The cost of the stage at the position, or UINT64_MAX if that cannot go whole. */
uint64_t phases_stage_cost(const struct estimator *estimator, const struct job *job);

/* The node at the position if an engine runs it, or NULL. The second call moves past it, and
 * past the nodes that share its run. */
const struct plan_node *phases_next_engine_node(const struct job *job);
void phases_pass_engine_node(struct job *job);

/* Whether the position is past the item's last phase. */
bool phases_are_taken(const struct job *job);

/* Which of the pipeline's corrections applies to the phase at the position. */
unsigned phases_next_correction(const struct job *job);

/* Whether the phase at the position is a user's kernel, which is never cut or joined to another. */
bool phases_next_is_kernel(const struct job *job);

#endif
