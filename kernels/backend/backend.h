/* The narrow table through which the worker uses a device. Policy stays above it.
 *
 * A lane is a stream: its copies and launches run in order, beside other lanes'. One thread
 * drives all lanes. Pinning, slabs, modules and copy_now may be called from any thread.
 */
#ifndef KERNELS_BACKEND_BACKEND_H
#define KERNELS_BACKEND_BACKEND_H

#include "kernels/backend/op.h"
#include "kernels/backend/rows.h"
#include "proto/launch.h"
#include "proto/util/error.h"

#include <stdbool.h>

#define LANES_MAX 22U

enum backend_choice {
    BACKEND_AUTO,
    BACKEND_CUDA,
    BACKEND_CPU,
};

extern const char *const backend_choice_names[3];

/* Either side is a device address, or a host address, pinned or not. */
struct copy {
    uint8_t *to;
    const uint8_t *from;
    uint64_t to_pitch;
    uint64_t from_pitch;
    uint64_t row_bytes;
    uint64_t rows;
};

/* The driver pins this in about a millisecond. */
#define PIN_BYTES ((uint64_t)16 << 20)

/* Slabs are made in multiples of this. */
#define SLAB_GRANULE_BYTES ((uint64_t)2 << 20)

/* A user's kernel on the device, and the most that one of its blocks may have. */
struct module {
    void *code;
    void *function;
    uint32_t threads_max;
    uint32_t shared_bytes_max;
};

/* A launch of one. The parameters are copied. */
struct call {
    const struct module *module;
    struct launch_header shape;
    const void *parameters;
    uint32_t parameter_bytes;
};

struct backend;

struct backend_calls {
    void (*close)(struct backend *backend);
    enum status (*free_memory)(struct backend *backend, uint64_t *bytes, struct error *error);
    enum status (*allocate)(struct backend *backend, uint64_t size, uint8_t **device,
                            struct error *error);
    enum status (*release)(struct backend *backend, uint8_t *device, struct error *error);
    /* A slab is device memory that lasts as long as its descriptor is open in any process. If
     * `*fd` is -1 this makes one, with any contents, and sets `*fd`. The caller owns `*fd`. */
    enum status (*map_slab)(struct backend *backend, uint64_t size, int *fd, uint8_t **device,
                            struct error *error);
    enum status (*unmap_slab)(struct backend *backend, uint64_t size, uint8_t *device,
                              struct error *error);
    /* Waits for the copy, which is on no lane. A NULL `from` gives zeros. */
    enum status (*copy_now)(struct backend *backend, uint8_t *to, const uint8_t *from,
                            uint64_t size, struct error *error);
    /* Gives the address at which kernels reach host memory. */
    enum status (*pin)(struct backend *backend, uint8_t *host, uint64_t size, uint8_t **device,
                       struct error *error);
    enum status (*unpin)(struct backend *backend, uint8_t *host, struct error *error);
    enum status (*copy)(struct backend *backend, unsigned lane, const struct copy *copy,
                        struct error *error);
    /* The same for only some rows, from where kernels reach pinned memory. See rows.h. */
    enum status (*copy_rows)(struct backend *backend, unsigned lane, const struct copy *copy,
                             const struct row_choice *choice, struct error *error);
    enum status (*launch)(struct backend *backend, unsigned lane, const struct launch *launch,
                          struct error *error);
    /* Ends a batch. Nothing more goes on the lane until poll says that it is done. */
    void (*flush)(struct backend *backend, unsigned lane);
    /* A failure means that the device is lost to this process. */
    enum status (*poll)(struct backend *backend, unsigned lane, bool *done, struct error *error);
    /* NULL, in a backend that cannot run users' kernels. `image` is a cubin. */
    enum status (*load)(struct backend *backend, const void *image, const char *symbol,
                        struct module *module, struct error *error);
    enum status (*unload)(struct backend *backend, const struct module *module,
                          struct error *error);
    enum status (*call)(struct backend *backend, unsigned lane, const struct call *call,
                        struct error *error);
};

/* The versions are 1000 x major + 10 x minor. They and the architecture are 0 on the CPU. */
struct device_info {
    enum backend_choice backend;
    char name[128];
    unsigned architecture; /* such as 90 */
    unsigned driver_version;
    unsigned runtime_version;
};

struct backend {
    const struct backend_calls *calls;
    struct device_info info;
    uint64_t total_bytes;
    bool can_hang; /* in a built-in step, so that those need a time limit too */
    /* What suits the device. */
    unsigned light_lanes; /* for jobs that need no copies */
    unsigned heavy_lanes;
    unsigned user_lanes;      /* for users' kernels */
    uint32_t persistent_jobs; /* a light batch of only `stats` stops at this many, unless it is 0 */
    uint64_t batch_bytes;     /* a heavy batch stops growing once it moves this much */
    unsigned resident_shift;  /* log2 of how much less a resident byte counts towards that */
    uint64_t pin_bytes;     /* the most to pin at once, or 0 if pieces would not lie side by side */
    bool one_lane_suffices; /* to keep the device busy, so others may idle to keep shares equal */
    uint64_t spin_ns;       /* how long looking for work beats sleeping */
    int done_fd;            /* an eventfd raised when a lane finishes, or -1 if there is none */
};

/* Does what backend_open can without taking any of the device, so that it is quicker later. */
void backend_warm_up(enum backend_choice choice);

/* `root` is "" outside tests: where /dev, /proc and /sys are looked for. */
enum status backend_open(enum backend_choice choice, unsigned device, const char *root,
                         struct backend **backend, struct error *error);

/* For backend_open. `absent` tells a machine with no driver or device from a fault. */
void backend_warm_up_cuda(void);
enum status backend_open_cpu(struct backend **backend, struct error *error);
enum status backend_open_cuda(unsigned device, struct backend **backend, bool *absent,
                              struct error *error);

#endif
