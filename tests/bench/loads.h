/* The work that is timed: through cubatch, and by CUDA directly. Each is a load_call. */
#ifndef TESTS_BENCH_LOADS_H
#define TESTS_BENCH_LOADS_H

#include "tests/bench/crowd.h"

#include <cubatch.h>

#define SMALL_BYTES 4096U
#define SMALL_DEPTH_MAX 64U

#define VIDEO_PIPELINE "convert=rgb,resize=608x342,tensor"
#define VIDEO_WIDTH 1920U
#define VIDEO_HEIGHT 1080U
#define VIDEO_IN_BYTES ((uint64_t)VIDEO_WIDTH * VIDEO_HEIGHT * 3 / 2)
#define VIDEO_OUT_BYTES ((uint64_t)608 * 342 * 3 * sizeof(float))
#define VIDEO_DEPTH 4U

struct through_cubatch {
    const char *socket;
    unsigned depth; /* jobs in flight in each process */
    bool quick;     /* with far less data */
};

load_call load_small_through_cubatch;
/* The same items, through a batched kernel of the user's that finds their min, max and sum. */
load_call load_small_through_kernel;
load_call load_video_through_cubatch;
/* The same from Python, with shared arrays, and with ordinary ones. */
load_call load_video_through_python;
load_call load_video_through_python_copied;
load_call load_motion;

/* For the budget: one item of 8 GiB, counted in MiB; 100,000 ragged items; and 720p frames that
 * grow to 1080p tensors on the device, and come back as records. */
load_call load_one_huge_item;
load_call load_ragged_items;
load_call load_growing_frames;

struct direct {
    bool in_place; /* the kernel reads and writes pinned host memory, with no copies */
    bool batched;  /* a process gathers all its jobs into one launch */
    unsigned depth;
};

load_call load_small_direct;

/* Copies with no kernel between them. One unit of work is `up_bytes` and `down_bytes` at once,
 * and `down_bytes` is not the larger. */
struct link_copies {
    uint64_t up_bytes;
    uint64_t down_bytes;
};

load_call load_link;

/* Fills in `depth` small items, different for each member, and their right answers. */
void make_small_items(const struct member *member, unsigned depth, uint8_t *items,
                      struct cubatch_stats *expected);

/* Prints the cause, and returns false. */
bool load_failed(const char *what, const char *cause);

#endif
