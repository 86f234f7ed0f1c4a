/* The loads that go through cubatch, by its public API alone. */
#include "tests/bench/loads.h"

#include "proto/bounds.h"
#include "tests/support/camera.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RECORD_STRIDE 64U

struct client {
    cubatch *gpu;
    cubatch_pipeline *pipeline;
    uint8_t *memory;
    unsigned depth;
    struct cubatch_job jobs[SMALL_DEPTH_MAX];
    const struct cubatch_stats *expected; /* NULL if the results are arrays */
    const char *kernel; /* its source; each record is then four words in the output */
};

bool load_failed(const char *what, const char *cause)
{
    (void)fprintf(stderr, "cubatch-bench: %s: %s\n", what, cause);
    return false;
}

void make_small_items(const struct member *member, unsigned depth, uint8_t *items,
                      struct cubatch_stats *expected)
{
    uint64_t seed = member_index(member);

    for (unsigned i = 0; i < depth; i++, items += SMALL_BYTES) {
        random_fill_runs(&seed, items, SMALL_BYTES);
        expected[i] = reference_stats(items, SMALL_BYTES);
    }
}

static bool client_open(struct client *client, const struct through_cubatch *settings,
                        const char *pipeline, uint64_t job_bytes)
{
    cubatch_kernel kernel = 0;
    void *memory = NULL;

    client->depth = settings->depth;
    if (cubatch_connect(settings->socket, &client->gpu) ||
        (client->kernel &&
         cubatch_kernel_load(client->gpu, &(struct cubatch_code){.data = client->kernel}, &kernel,
                             NULL)) ||
        cubatch_pipeline_open(client->gpu, pipeline, &client->pipeline) ||
        cubatch_region_alloc(client->gpu, client->depth * job_bytes, &memory))
        return load_failed("setting up", cubatch_last_error());
    client->memory = memory;
    return true;
}

static bool check_record(const struct client *client, const struct cubatch_result *result)
{
    const struct cubatch_stats *expected = &client->expected[result->tag];
    uint32_t *words = client->jobs[result->tag].output.data;

    if (!client->kernel)
        return stats_are_equal(&result->record.stats, expected);

    const bool right = words[0] == expected->count && words[1] == expected->min &&
                       words[2] == expected->max && words[3] == expected->sum;
    /* So that the next round cannot pass on this one's answer. */
    words[0] = 0;
    return right;
}

/* Keeps every job in flight until the time is up, or runs each once if `member` is NULL. */
static bool circulate(const struct client *client, struct member *member)
{
    static struct cubatch_result results[SMALL_DEPTH_MAX];
    static struct cubatch_job again[SMALL_DEPTH_MAX];
    size_t count = 0;

    if (cubatch_submit(client->gpu, client->jobs, client->depth, NULL, 0))
        return load_failed("submit", cubatch_last_error());
    for (size_t in_flight = client->depth; in_flight;) {
        if (cubatch_reap(client->gpu, results, SMALL_DEPTH_MAX, &count, -1))
            return load_failed("reap", cubatch_last_error());
        for (size_t i = 0; i < count; i++) {
            if (results[i].status)
                return load_failed("a job", results[i].message);
            if (client->expected && !check_record(client, &results[i]))
                return load_failed("a job", "its record is wrong");
            again[i] = client->jobs[results[i].tag];
        }
        if (!member || !member_report(member, count))
            in_flight -= count;
        else if (cubatch_submit(client->gpu, again, count, NULL, 0))
            return load_failed("submit", cubatch_last_error());
    }
    return true;
}

static bool load_small(struct member *member, const void *context, const char *pipeline,
                       const char *kernel)
{
    static struct cubatch_stats expected[SMALL_DEPTH_MAX];
    static struct client client = {.expected = expected};

    client.kernel = kernel;
    if (!client_open(&client, context, pipeline, SMALL_BYTES + RECORD_STRIDE))
        return false;
    make_small_items(member, client.depth, client.memory, expected);

    uint8_t *records = client.memory + (size_t)client.depth * SMALL_BYTES;
    for (size_t i = 0; i < client.depth; i++)
        client.jobs[i] = (struct cubatch_job){
            .pipeline = client.pipeline,
            .tag = i,
            .input = {{.data = client.memory + i * SMALL_BYTES, .size = SMALL_BYTES}},
            .output = {.data = records + i * RECORD_STRIDE, .size = RECORD_STRIDE}};
    return circulate(&client, NULL) && circulate(&client, member);
}

bool load_small_through_cubatch(struct member *member, const void *context)
{
    return load_small(member, context, "stats", NULL);
}

bool load_small_through_kernel(struct member *member, const void *context)
{
    static const char source[] =
        "#include <cubatch_kernel.h>\n"
        "__global__ void survey(cubatch_batch batch)\n"
        "{\n"
        "    __shared__ uint4 all;\n"
        "    if (threadIdx.x == 0)\n"
        "        all = {0, 255, 0, 0};\n"
        "    const cubatch_item &item = cubatch_find_item(batch);\n"
        "    unsigned low = 255, high = 0, sum = 0;\n"
        "    for (auto i = cubatch_index(item); i < item.in.size / 16; i += cubatch_stride(item)) "
        "{\n"
        "        const uint4 bytes = ((const uint4 *)item.in.data)[i];\n"
        "        for (int n = 0; n < 16; n++) {\n"
        "            const unsigned byte = ((const unsigned char *)&bytes)[n];\n"
        "            low = min(low, byte), high = max(high, byte), sum += byte;\n"
        "        }\n"
        "    }\n"
        "    atomicMin(&all.y, low), atomicMax(&all.z, high), atomicAdd(&all.w, sum);\n"
        "    __syncthreads();\n"
        "    if (threadIdx.x == 0)\n"
        "        *(uint4 *)item.out.data = {(unsigned)item.in.size, all.y, all.z, all.w};\n"
        "}\n";

    return load_small(member, context, "kernel=survey:out=16:blocks=1", source);
}

bool load_motion(struct member *member, const void *context)
{
    const struct shape frame = shape_make(FORMAT_NV12, VIDEO_WIDTH, VIDEO_HEIGHT, 3);
    const struct through_cubatch *settings = context;
    static struct camera camera;
    bool right = camera_open(&camera, settings->socket, &frame, member_index(member));

    while (right && (right = camera_step(&camera, settings->depth)) && member_report(member, 1))
        continue;
    return right;
}

/* Compares every tensor with the CPU's, then wipes it. */
static bool check_tensors(const struct client *client, uint8_t *const *expected)
{
    for (unsigned i = 0; i < client->depth; i++) {
        if (!expected[i] || memcmp(client->jobs[i].output.data, expected[i], VIDEO_OUT_BYTES) != 0)
            return load_failed("a frame", "its tensor differs from the CPU's");
        memset(client->jobs[i].output.data, 0xFF, VIDEO_OUT_BYTES);
    }
    return true;
}

bool load_video_through_cubatch(struct member *member, const void *context)
{
    const struct shape in = shape_make(FORMAT_NV12, VIDEO_WIDTH, VIDEO_HEIGHT, 3);
    const uint64_t job_bytes = VIDEO_IN_BYTES + VIDEO_OUT_BYTES;
    static uint8_t *expected[SMALL_DEPTH_MAX];
    static struct client client;
    uint64_t seed = member_index(member);
    struct shape out;

    if (!client_open(&client, context, VIDEO_PIPELINE, job_bytes))
        return false;
    for (size_t i = 0; i < client.depth; i++) {
        uint8_t *frame = client.memory + i * job_bytes;

        random_fill(&seed, frame, VIDEO_IN_BYTES);
        expected[i] = reference_run(VIDEO_PIPELINE, &in, frame, &out);
        client.jobs[i] = (struct cubatch_job){
            .pipeline = client.pipeline,
            .tag = i,
            .format = CUBATCH_NV12,
            .width = VIDEO_WIDTH,
            .height = VIDEO_HEIGHT,
            .input = {{.data = frame, .size = VIDEO_IN_BYTES}},
            .output = {.data = frame + VIDEO_IN_BYTES, .size = VIDEO_OUT_BYTES}};
    }
    return circulate(&client, NULL) && check_tensors(&client, expected) &&
           circulate(&client, member) && check_tensors(&client, expected);
}

static bool load_python(struct member *member, const struct through_cubatch *settings,
                        const char *memory)
{
    char program[PATH_MAX] = "";

    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return load_failed("/proc/self/exe", strerror(errno));
    return load_script(member,
                       &(struct script){"video_python.py", {program, settings->socket, memory}});
}

bool load_video_through_python(struct member *member, const void *context)
{
    return load_python(member, context, "shared");
}

bool load_video_through_python_copied(struct member *member, const void *context)
{
    return load_python(member, context, "copied");
}

/* The step's own CPU code, which the tests check against a plain loop ten times as slow. */
static bool expect(const char *pipeline, const struct shape *in, const uint8_t *bytes,
                   struct cubatch_stats *expected)
{
    struct shape out;
    uint8_t *record = reference_run(pipeline, in, bytes, &out);

    if (!record)
        return load_failed("the reference", "out of memory");
    memcpy(expected, record, sizeof *expected);
    free(record);
    return true;
}

bool load_one_huge_item(struct member *member, const void *context)
{
    const uint64_t size = ((const struct through_cubatch *)context)->quick ? 64 * MIB : 8 * GIB;
    /* Not a divisor of any piece's size, so that no two pieces are alike. */
    const uint64_t period = 5 * MIB + 3;
    static struct cubatch_stats expected;
    static struct client client = {.expected = &expected};
    uint64_t seed = 1;

    if (!client_open(&client, context, "stats", size))
        return false;
    random_fill_runs(&seed, client.memory, period);
    for (uint64_t at = period; at < size; at += period)
        memcpy(client.memory + at, client.memory, min_u64(period, size - at));
    client.jobs[0] = (struct cubatch_job){.pipeline = client.pipeline,
                                          .input = {{.data = client.memory, .size = size}}};

    bool ok = expect("stats", &(struct shape){.size = size}, client.memory, &expected);
    while (ok && (ok = circulate(&client, NULL)) && member_report(member, size / MIB))
        continue;
    return ok;
}

bool load_ragged_items(struct member *member, const void *context)
{
    enum {
        ITEMS = 100000
    };
    const size_t count = ((const struct through_cubatch *)context)->quick ? ITEMS / 100 : ITEMS;
    const uint32_t size = 64 << 20;
    static struct cubatch_job jobs[ITEMS];
    static struct cubatch_result results[ITEMS];
    static struct cubatch_stats expected[ITEMS];
    static struct client client;
    uint64_t seed = 2;

    if (!client_open(&client, context, "stats", size))
        return false;
    for (uint32_t at = 0; at < size; at += 1 << 16)
        random_fill_runs(&seed, client.memory + at, 1 << 16);
    /* From 1 byte to 2 MiB, with as many in each doubling. */
    for (size_t i = 0; i < count; i++) {
        const uint32_t least = 1U << random_below(&seed, 21);
        const struct shape in = {.size = least + random_below(&seed, least)};
        const uint8_t *data = client.memory + random_below(&seed, size - 2 * least);

        jobs[i].input[0] = (struct cubatch_input){.data = data, .size = in.size};
        if (!expect("stats", &in, data, &expected[i]))
            return false;
    }
    do {
        if (cubatch_run_many(client.gpu, "stats", jobs, count, results))
            return load_failed("the ragged items", cubatch_last_error());
        for (size_t i = 0; i < count; i++)
            if (!stats_are_equal(&results[i].record.stats, &expected[i]))
                return load_failed("a ragged item", "its record is wrong");
    } while (member_report(member, count));
    return true;
}

bool load_growing_frames(struct member *member, const void *context)
{
    static const char pipeline[] = "convert=rgb,resize=1920x1080,tensor,stats";
    const struct shape in = shape_make(FORMAT_NV12, 1280, 720, 3);
    static struct cubatch_stats expected[SMALL_DEPTH_MAX];
    static struct client client = {.expected = expected};
    uint64_t seed = member_index(member);

    if (!client_open(&client, context, pipeline, in.size))
        return false;
    for (size_t i = 0; i < client.depth; i++) {
        uint8_t *frame = client.memory + i * in.size;

        random_fill(&seed, frame, in.size);
        client.jobs[i] = (struct cubatch_job){.pipeline = client.pipeline,
                                              .tag = i,
                                              .format = CUBATCH_NV12,
                                              .width = in.width,
                                              .height = in.height,
                                              .input = {{.data = frame, .size = in.size}}};
        if (!expect(pipeline, &in, frame, &expected[i]))
            return false;
    }
    return circulate(&client, NULL) && circulate(&client, member);
}
