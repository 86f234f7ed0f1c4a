/* Engines allocate device memory themselves, on their own threads. Before each batch the budget
 * lends an engine what it may take, and afterwards it counts what the engine has kept. */
#ifndef DAEMON_WORKER_MEMORY_LENDING_H
#define DAEMON_WORKER_MEMORY_LENDING_H

#include "daemon/worker/memory/memory.h"

/* Lends a decoder that much more, and returns whether it could be spared. */
bool lending_to_decoder(struct memory *memory, uint64_t bytes, uint64_t now_ns);

/* Lends a model `least` more, for which memory_prepare_model has found room. Unless `is_sparing`,
 * it adds most of what is unused. Returns the sum. */
uint64_t lending_to_model(struct memory *memory, uint64_t least, bool is_sparing);

/* Ends a loan. The engine's own memory has gone from `held_before` to `held`. */
void lending_settle(struct memory *memory, enum engine_role role, uint64_t lent,
                    uint64_t held_before, uint64_t held);

/* Charges that much more for one of the user's videos. The error has the figures, and is
 * STATUS_QUOTA or STATUS_NO_MEMORY. */
enum status lending_to_video(struct memory *memory, struct account *account, uint64_t bytes,
                             struct error *error);
bool lending_never_suits_video(const struct memory *memory, uint64_t bytes);
void lending_return_from_video(struct memory *memory, struct account *account, uint64_t bytes);

/* Refuses a slab that would leave too little for jobs if it were lent to its client. The error is
 * as for a video. */
enum status lending_check_slab(const struct memory *memory, const struct region *slab,
                               struct error *error);

/* Whether such engines must give back what they hold, and take no more. */
static inline bool lending_is_recalled(const struct memory *memory, enum engine_role role,
                                       uint64_t now_ns)
{
    return now_ns < memory->needed_until_ns[role];
}

#endif
