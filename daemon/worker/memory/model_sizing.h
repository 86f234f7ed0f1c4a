/* Chooses the size of a model's batches from what its earlier ones took. Batches are measured by
 * the bytes of their inputs, because a model with free dimensions has items of many sizes. */
#ifndef DAEMON_WORKER_MEMORY_MODEL_SIZING_H
#define DAEMON_WORKER_MEMORY_MODEL_SIZING_H

#include <stdint.h>

/* It starts as zeros. */
struct model_sizing {
    double byte_ns;         /* the time for each byte, or 0 if that is not known */
    double growth;          /* the memory for each byte, beyond `loaded_bytes` */
    uint64_t loaded_bytes;  /* what the model held before its first run */
    uint64_t largest_bytes; /* the largest batch since it was loaded */
    uint64_t failed_bytes;  /* a batch that ran out of memory */
    uint64_t failed_until_ns;
};

void sizing_note_load(struct model_sizing *sizing, uint64_t held_bytes);
void sizing_note_run(struct model_sizing *sizing, uint64_t input_bytes, uint64_t held_bytes,
                     uint64_t run_ns);
void sizing_note_lack(struct model_sizing *sizing, uint64_t input_bytes, uint64_t now_ns);

/* The most bytes that a batch should have, if it may take that long and the model may hold that
 * much. It may be less than one item. */
uint64_t sizing_limit(const struct model_sizing *sizing, uint64_t batch_ns, uint64_t allowed_bytes,
                      uint64_t now_ns);

#endif
