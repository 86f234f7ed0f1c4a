/* The answers that results are checked against. */
#ifndef TESTS_SUPPORT_REFERENCE_H
#define TESTS_SUPPORT_REFERENCE_H

#include "cubatch.h"
#include "proto/bounds.h"
#include "proto/format.h"
#include "proto/seed.h"

/* By a plain loop that shares nothing with the step. */
struct cubatch_stats reference_stats(const uint8_t *bytes, uint64_t size);

bool stats_are_equal(const struct cubatch_stats *a, const struct cubatch_stats *b);

/* Runs one chain's CPU code on one packed item, a step at a time and with no plan. Returns the
 * packed output or the partial record, for free(), or NULL if the pipeline does not suit the item.
 * A step with two inputs gets its first twice. */
uint8_t *reference_run(const char *text, const struct shape *in, const uint8_t *bytes,
                       struct shape *out);

/* The same, for a frame that follows those that `memory` has seen. It starts as zeros. */
struct reference_memory {
    void *states[PIPELINE_STEPS_MAX];
    struct seed seed; /* for random steps. Each frame adds 1 to its index. */
};
uint8_t *reference_run_next(const char *text, const struct shape *in, const uint8_t *bytes,
                            struct shape *out, struct reference_memory *memory);
void reference_forget(struct reference_memory *memory);

/* Copies a plane's rows from one pitch to another. */
void copy_rows(uint8_t *to, uint64_t to_pitch, const uint8_t *from, uint64_t from_pitch,
               struct plane plane);

/* Any input image from 1x1 up, mostly small, with any matrix and range. */
struct shape random_image(uint64_t *seed, uint32_t side_max);

/* One image step that makes an image or a tensor, keeps no state, and suits the shape, with random
 * arguments. */
void random_step(uint64_t *seed, const struct shape *in, uint32_t side_max, char *text,
                 size_t size);

/* The same, for a step that depends on the job's seed. The shape is gray, RGB or BGR. */
void random_seeded_step(uint64_t *seed, uint32_t side_max, char *text, size_t size);

#endif
