/* libcubatch: runs jobs on the GPU that cubatchd owns. No CUDA is needed here.
 *
 * A call that can fail returns a status, and cubatch_last_error() explains it. Any number of
 * threads may use one connection. The library never prints, exits or raises a signal, and every
 * wait ends if the daemon dies. After fork, the child opens connections of its own.
 *
 * Start every struct as zeros. Zero is each field's default, and `reserved` fields must keep it.
 */
#ifndef CUBATCH_H
#define CUBATCH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Later releases may add statuses. */
enum cubatch_status {
    CUBATCH_OK = 0,
    CUBATCH_BAD_REQUEST = 1,
    CUBATCH_BAD_PIPELINE = 2,
    CUBATCH_BAD_SHAPE = 3, /* a format, size or pitch that does not suit the data or a step */
    CUBATCH_BAD_RANGE = 4, /* memory outside its region */
    CUBATCH_OVERLAP = 5,   /* an output that overlaps an input */
    CUBATCH_BAD_HANDLE = 6,
    CUBATCH_BAD_DESCRIPTOR = 7,
    CUBATCH_LIMIT = 8,
    CUBATCH_NO_MEMORY = 9,
    CUBATCH_FULL = 10, /* reap some results, then submit again */
    CUBATCH_NO_DAEMON = 11,
    CUBATCH_DISCONNECTED = 12, /* for good: close, and connect again */
    CUBATCH_FORKED = 13,       /* the connection is the parent process's */
    CUBATCH_PROTOCOL = 14,
    CUBATCH_DEVICE = 15,
    CUBATCH_SYSTEM = 16
};

enum cubatch_format {
    CUBATCH_BYTES = 0,
    CUBATCH_GRAY = 1,
    CUBATCH_RGB = 2,
    CUBATCH_BGR = 3,
    CUBATCH_NV12 = 4,
    CUBATCH_I420 = 5,
    CUBATCH_I422 = 6,
    CUBATCH_I444 = 7,
    /* Outputs only. */
    CUBATCH_TENSOR_F32 = 8,
    CUBATCH_TENSOR_F16 = 9,
    CUBATCH_STATS = 10
};

enum cubatch_matrix {
    CUBATCH_BT601 = 0,
    CUBATCH_BT709 = 1
};

enum cubatch_range {
    CUBATCH_LIMITED_RANGE = 0,
    CUBATCH_FULL_RANGE = 1
};

typedef struct cubatch cubatch;
typedef struct cubatch_pipeline cubatch_pipeline;

/* `size` bytes at `data`, with `pitch` bytes from row to row, or 0 for rows without padding. */
struct cubatch_input {
    const void *data;
    uint64_t size;
    uint64_t pitch;
    uint64_t reserved;
};

struct cubatch_output {
    void *data;
    uint64_t size;
    uint64_t pitch;
    uint64_t reserved;
};

struct cubatch_job {
    cubatch_pipeline *pipeline; /* not needed by a call that is given the pipeline's text */
    uint64_t tag;               /* comes back in the result */
    uint32_t format;
    uint32_t width; /* 0 for plain bytes */
    uint32_t height;
    uint32_t matrix; /* of YUV */
    uint32_t range;
    uint32_t reserved_flags;
    struct cubatch_input input[3]; /* the whole item in the first, or a plane in each */
    struct cubatch_output output;  /* unused if the pipeline ends in a record */
    uint64_t reserved[11];
};

/* `size` is in bytes, without padding. All but `format` are 0 for a record. */
struct cubatch_shape {
    uint32_t format;
    uint32_t width;
    uint32_t height;
    uint32_t channels;
    uint64_t size;
};

/* All 0 for an empty item. */
struct cubatch_stats {
    uint64_t count;
    uint64_t min;
    uint64_t max;
    uint64_t sum;
    uint64_t runs;
};

struct cubatch_result {
    uint64_t tag;
    int32_t status;
    uint32_t reserved_flags;
    struct cubatch_shape shape;
    union {
        struct cubatch_stats stats;
        uint64_t reserved[11];
    } record;
    char message[256]; /* empty unless the job failed */
};

/* This thread's last failure. The text lasts until the thread's next call. */
const char *cubatch_last_error(void);
const char *cubatch_status_name(int status);

/* A NULL path tries $CUBATCH_SOCKET, or else this user's socket and then the system's. */
int cubatch_connect(const char *socket_path, cubatch **gpu);

/* Also frees the connection's regions and pipelines, and abandons its jobs. No other thread may
 * be using it. Takes NULL. */
void cubatch_close(cubatch *gpu);

/* The daemon's status as one line of JSON. The caller frees it with free(). */
int cubatch_daemon_status(cubatch *gpu, char **json);

/* What a pipeline would make of a job's input. Reads none of the job's data. */
int cubatch_describe(cubatch *gpu, const char *pipeline, const struct cubatch_job *job,
                     struct cubatch_shape *output);

/* The simple way: these block, and take any memory. What lies outside regions is copied.
 * `pipeline` is its text, or NULL to use each job's own. Every job gets a result, in its own
 * place, whatever becomes of the others; the first failure is returned. `result` may be NULL. */
int cubatch_run(cubatch *gpu, const char *pipeline, const struct cubatch_job *job,
                struct cubatch_result *result);
int cubatch_run_many(cubatch *gpu, const char *pipeline, const struct cubatch_job *jobs,
                     size_t count, struct cubatch_result *results);

/* The fast way: regions, an open pipeline, submit and reap.
 *
 * A region is zeroed memory that the GPU reaches with no copy on the host. Making one takes
 * milliseconds, so make few and keep them. Freeing waits for the jobs that use it. */
int cubatch_region_alloc(cubatch *gpu, uint64_t size, void **data);
int cubatch_region_free(cubatch *gpu, void *data);

/* Closing lets jobs already submitted finish, and takes NULL. */
int cubatch_pipeline_open(cubatch *gpu, const char *text, cubatch_pipeline **pipeline);
void cubatch_pipeline_close(cubatch_pipeline *pipeline);
int cubatch_pipeline_makes_record(const cubatch_pipeline *pipeline);

/* Time-outs are in milliseconds: 0 never waits, and -1 waits as long as it takes.
 *
 * Submits jobs, whose memory must be in regions and be left alone until they are reaped. The
 * structs are free at once. 1024 jobs may be unreaped; past that the call waits for another
 * thread to reap, and then returns CUBATCH_FULL. `submitted`, unless NULL, counts the jobs that
 * went in, also after a failure. Each of those gets exactly one result. */
int cubatch_submit(cubatch *gpu, const struct cubatch_job *jobs, size_t count, size_t *submitted,
                   int timeout_ms);

/* Takes up to `capacity` results, in the order that they finished, waiting only for the first.
 * A time-out is a success with a `count` of 0. A job's own failure is in its result. */
int cubatch_reap(cubatch *gpu, struct cubatch_result *results, size_t capacity, size_t *count,
                 int timeout_ms);

/* A descriptor that is readable while there are results to reap, once the daemon has gone, and
 * now and then for nothing. Only poll it: it is the connection's. */
int cubatch_poll_fd(cubatch *gpu, int *fd);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
