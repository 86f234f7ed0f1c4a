/* The work that is timed: through cubatch's public API, and by its peers. Each is a load_call. */
#ifndef TESTS_BENCH_LOADS_H
#define TESTS_BENCH_LOADS_H

#include "proto/bounds.h"
#include "tests/bench/crowd.h"

#include <cubatch.h>

#define SMALL_BYTES 4096U
#define SMALL_DEPTH 64U
#define DEPTH_MAX 1024U
#define IDLE_MAX 1000U

#define VIDEO_PIPELINE "convert=rgb,resize=608x342,tensor"
#define VIDEO_WIDTH 1920U
#define VIDEO_HEIGHT 1080U
#define VIDEO_IN_BYTES ((uint64_t)VIDEO_WIDTH * VIDEO_HEIGHT * 3 / 2)
#define TENSOR_WIDTH 608U
#define TENSOR_HEIGHT 342U
#define VIDEO_OUT_BYTES ((uint64_t)TENSOR_WIDTH * TENSOR_HEIGHT * 3 * sizeof(float))
/* What crosses the link: two rows of luma for each of the tensor's, and all of the chroma. */
#define VIDEO_UP_BYTES ((uint64_t)VIDEO_WIDTH * (2 * TENSOR_HEIGHT + VIDEO_HEIGHT / 2))
#define VIDEO_DEPTH 4U

/* Prints the cause, and returns false. */
bool load_failed(const char *what, const char *cause);

/* Opens `count` connections, each of which has run a job. Closing takes NULLs among them. */
bool connections_open(const char *socket, cubatch **connections, unsigned count);
void connections_close(cubatch **connections, unsigned count);

/* The data, which cubatch and its peers have alike. All of it is random. */

/* `depth` small items, different for each member, and their right answers. */
void make_small_items(const struct member *member, unsigned depth, uint8_t *items,
                      struct cubatch_stats *expected);

void make_long_bytes(uint8_t *bytes, uint64_t size);

struct shape;

/* By the steps' own CPU code, which the tests check against a plain loop ten times as slow. */
bool expect_record(const char *pipeline, const struct shape *in, const uint8_t *bytes,
                   struct cubatch_stats *expected);
bool expect_stats(const uint8_t *bytes, uint64_t size, struct cubatch_stats *expected);

/* Items end to end. They last as long as the process. */
struct items {
    uint8_t *bytes;
    unsigned count;
    uint64_t offsets[DEPTH_MAX + 1];
    struct cubatch_stats expected[DEPTH_MAX];
};

/* One item, or items of 1 byte to a sixteenth of `size`, with as many in each doubling. */
const struct items *make_items(uint64_t size, bool ragged);

/* NV12 frames from 360p to 2160p, in BT.709, end to end. They last as long as the process. */
#define FRAMES_MAX 256U
struct frames {
    uint8_t *bytes;
    unsigned count;
    uint64_t offsets[FRAMES_MAX + 1];
    uint32_t widths[FRAMES_MAX];
    uint32_t heights[FRAMES_MAX];
};
const struct frames *make_frames(bool quick);

/* Compares every fifth of the tensors with the CPU's. Their mean error may be that many levels. */
bool check_frames(const struct frames *frames, const float *tensors, double levels,
                  bool by_corners);

/* Through cubatch. */

struct through_cubatch {
    const char *socket;
    unsigned depth; /* jobs in flight in each process */
    bool quick;     /* with far less data */
    int priority;
    /* If it is not 0, one job is due this often, and its time counts from when it was due. */
    unsigned period_us;
    unsigned idle; /* connections that the first member also opens, for small jobs */
};

/* One job at a time that takes a 1080p frame to 8K and blurs it, for load_costly. */
struct costly {
    struct through_cubatch through;
    const char *pipeline;
    const uint8_t *frame;
    struct cubatch_stats expected;
};

/* Sets all but `through`. */
bool costly_prepare(struct costly *costly, bool is_small);
load_call load_costly;

load_call load_small_through_cubatch;
/* The same items, as one stacked job that carries `depth` of them. */
load_call load_small_stacked;
/* The same items, through a batched kernel of the user's that finds their min, max and sum. */
load_call load_small_through_kernel;
/* `stats` of items of 1 MiB. */
load_call load_medium;
/* Each time, it connects, runs one such item from ordinary memory, and closes. */
load_call load_connecting;
/* It makes and frees a region of 1 GiB, again and again. */
load_call load_registering;

load_call load_video_through_cubatch;
load_call load_motion;
load_call load_resident_frames;

struct crop_settings {
    struct through_cubatch through;
    bool resident;   /* The images and the tensors stay on the device. */
    bool box_varies; /* Each job has its own box, as a parameter. */
};
load_call load_crops;

/* `stats` of 1 GiB on the device, counted in MiB. */
load_call load_resident_item;
load_call load_resident_items;

/* For the budget: one item of 8 GiB, counted in MiB; 100,000 ragged items; and 720p frames that
 * grow to 1080p tensors on the device, and come back as records. */
load_call load_one_huge_item;
load_call load_ragged_items;
load_call load_growing_frames;

/* Member i has the context's trial i. */
load_call load_by_member;

/* The peers and the ceilings. */

#define DIRECT_STREAMS 8U
struct direct {
    bool in_place;    /* the kernel reads and writes pinned host memory, with no copies */
    bool batched;     /* a process gathers all its jobs into one launch */
    bool spins;       /* it watches for the records, and never waits on a stream */
    unsigned streams; /* at most */
    unsigned depth;
};
load_call load_small_direct;

struct npp_settings {
    bool quick;
    bool by_corners; /* nppiResize, which lines up the pixels' corners and not their centres */
};
bool npp_is_installed(void);
load_call load_npp;

/* The min and max of load_resident_items's items, counted in MiB. */
struct cub_settings {
    bool quick;
    uint64_t piece_bytes; /* it first reduces pieces of this size, unless that is 0 */
};
load_call load_cub;

/* Copies with no kernel between them. One unit of work is `up_bytes` and `down_bytes` at once. */
struct link_copies {
    uint64_t up_bytes;
    uint64_t down_bytes;
};
load_call load_link;

/* Of 1 GiB on the device, counted in MiB read and written. */
load_call load_device_copy;
load_call load_device_read;

/* A launch of a kernel that sets a flag. The context says whether to spin on that. */
load_call load_launch;

#endif
