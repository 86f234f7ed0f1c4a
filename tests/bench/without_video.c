/* The cases of cameras, in a build without FFmpeg's libraries. */
#include "tests/bench/bench.h"

#define SKIPPED(name)                                                                              \
    void case_##name(struct bench *bench)                                                          \
    {                                                                                              \
        (void)bench_has(bench, false, "libavformat-dev");                                          \
    }

SKIPPED(cameras_cubatch)
SKIPPED(cameras_decoder)
SKIPPED(cameras_mps)
SKIPPED(cameras_live)
