/* Runs JPEG files through a lane of the nvJPEG engine, and compares the pictures with libjpeg's. */
#ifndef TESTS_SUPPORT_JPEG_BATCH_H
#define TESTS_SUPPORT_JPEG_BATCH_H

#include "kernels/engines/engine.h"
#include "tests/support/jpeg_files.h"

struct jpeg_outcome {
    bool kept_guards; /* The bytes before and after the picture are as they were. */
    bool is_damaged;  /* according to libjpeg; the differences are then 0 */
    int worst_difference;
    double mean_difference;
    uint64_t checksum;
};

/* The caller sets the batch's count and allowance, and any `must_stop`. */
void jpeg_batch_run(struct backend *backend, struct engine *engine, unsigned lane,
                    struct engine_batch *batch, const struct test_jpeg *files,
                    struct jpeg_outcome *outcomes);

#endif
