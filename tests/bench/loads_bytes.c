/* The loads of plain bytes that go through cubatch. */
#include "proto/util/clock.h"
#include "tests/bench/client.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <string.h>

#define RECORD_STRIDE 64U

static bool load_small(struct member *member, const void *context, const char *pipeline,
                       const char *kernel)
{
    static struct cubatch_stats expected[DEPTH_MAX];
    static struct client client = {.expected = expected};
    static cubatch *idle[IDLE_MAX];

    client.kernel = kernel;
    if (!client_open(&client, context, pipeline, SMALL_BYTES + RECORD_STRIDE))
        return false;
    make_small_items(member, client.depth, client.memory, expected);

    uint8_t *records = client.memory + (size_t)client.depth * SMALL_BYTES;
    for (size_t i = 0; i < client.depth; i++)
        client.jobs[i] = (struct cubatch_job){
            .input = {{.data = client.memory + i * SMALL_BYTES, .size = SMALL_BYTES}},
            .output = {.data = records + i * RECORD_STRIDE, .size = RECORD_STRIDE}};

    const unsigned idle_count = member_index(member) ? 0 : client.settings->idle;
    const bool right = connections_open(client.settings->socket, idle, idle_count) &&
                       client_circulate(&client, NULL) && client_circulate(&client, member);
    connections_close(idle, idle_count);
    cubatch_close(client.gpu);
    return right;
}

bool load_small_through_cubatch(struct member *member, const void *context)
{
    return load_small(member, context, "stats", NULL);
}

/* Like the peers that batch their own items, it has one batch in flight and checks every record. */
bool load_small_stacked(struct member *member, const void *context)
{
    static struct cubatch_stats expected[DEPTH_MAX];
    static struct client client;

    if (!client_open(&client, context, "stats", SMALL_BYTES + sizeof *expected))
        return false;
    make_small_items(member, client.depth, client.memory, expected);

    const size_t item_bytes = (size_t)client.depth * SMALL_BYTES;
    const size_t record_bytes = client.depth * sizeof *expected;
    const struct cubatch_extension extension = {.stack = client.depth};
    const struct cubatch_job job = {
        .pipeline = client.pipeline,
        .extension = &extension,
        .input = {{.data = client.memory, .size = item_bytes}},
        .output = {.data = client.memory + item_bytes, .size = record_bytes}};
    do {
        memset(job.output.data, 0xFF, record_bytes);
        if (cubatch_run(client.gpu, NULL, &job, NULL))
            return load_failed("a stack", cubatch_last_error());
        if (memcmp(job.output.data, expected, record_bytes) != 0)
            return load_failed("a stack", "a record is wrong");
    } while (member_report(member, client.depth));
    cubatch_close(client.gpu);
    return true;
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

bool load_medium(struct member *member, const void *context)
{
    static struct cubatch_stats expected[DEPTH_MAX];
    static struct client client = {.expected = expected};

    if (!client_open(&client, context, "stats", MIB))
        return false;
    make_long_bytes(client.memory, client.depth * MIB);
    for (size_t i = 0; i < client.depth; i++) {
        client.jobs[i].input[0] =
            (struct cubatch_input){.data = client.memory + i * MIB, .size = MIB};
        if (!expect_stats(client.memory + i * MIB, MIB, &expected[i]))
            return false;
    }
    return client_circulate(&client, member);
}

bool load_connecting(struct member *member, const void *context)
{
    uint8_t item[SMALL_BYTES];
    const struct cubatch_job job = {.input = {{.data = item, .size = sizeof item}}};
    struct cubatch_stats expected;

    make_small_items(member, 1, item, &expected);
    while (member_report(member, 1)) {
        const uint64_t since_ns = clock_now_ns();
        struct cubatch_result result;
        cubatch *gpu = NULL;

        if (cubatch_connect(((const struct through_cubatch *)context)->socket, &gpu) ||
            cubatch_run(gpu, "stats", &job, &result))
            return load_failed("a first job", cubatch_last_error());
        member_time(member, clock_now_ns() - since_ns);
        cubatch_close(gpu);
        if (!stats_are_equal(&result.record.stats, &expected))
            return load_failed("a first job", "its record is wrong");
    }
    return true;
}

bool load_registering(struct member *member, const void *context)
{
    const struct through_cubatch *settings = context;
    static struct client client;
    void *region = NULL;

    if (!client_open(&client, settings, "stats", 0))
        return false;
    while (member_report(member, 1))
        if (cubatch_region_alloc(client.gpu, settings->quick ? 40 * MIB : GIB, &region) ||
            cubatch_region_free(client.gpu, region))
            return load_failed("a large region", cubatch_last_error());
    return true;
}

/* The GiB goes round twice at once, so that the device never waits for the client. */
static bool load_resident(struct member *member, const struct through_cubatch *settings,
                          bool ragged)
{
    const uint64_t size = settings->quick ? 16 * MIB : GIB;
    const struct items *items = make_items(size, ragged);
    static struct cubatch_stats expected[DEPTH_MAX];
    static struct client client = {.expected = expected, .counts_mib = true};

    if (!items || items->count > DEPTH_MAX / 2)
        return load_failed("the items", "they cannot be made");
    if (!client_open(&client, settings, "stats", 0))
        return false;
    client.depth = 0;
    /* Two copies, so that neither finds the other's bytes in the device's cache. */
    for (int copy = 0; copy < 2; copy++) {
        cubatch_buffer buffer = 0;

        if (cubatch_buffer_alloc(client.gpu, size, &buffer) ||
            cubatch_buffer_upload(client.gpu, buffer, 0, items->bytes, size))
            return load_failed("uploading", cubatch_last_error());
        for (unsigned i = 0; i < items->count; i++) {
            expected[client.depth] = items->expected[i];
            client.jobs[client.depth++].input[0] = (struct cubatch_input){
                .buffer = buffer, .offset = items->offsets[i], .size = items->expected[i].count};
        }
    }
    return client_circulate(&client, member);
}

bool load_resident_item(struct member *member, const void *context)
{
    return load_resident(member, context, false);
}

bool load_resident_items(struct member *member, const void *context)
{
    return load_resident(member, context, true);
}

bool load_one_huge_item(struct member *member, const void *context)
{
    const uint64_t size = ((const struct through_cubatch *)context)->quick ? 64 * MIB : 8 * GIB;
    static struct cubatch_stats expected;
    static struct client client = {.expected = &expected, .counts_mib = true};

    if (!client_open(&client, context, "stats", size))
        return false;
    make_long_bytes(client.memory, size);
    client.jobs[0].input[0] = (struct cubatch_input){.data = client.memory, .size = size};
    return expect_stats(client.memory, size, &expected) && client_circulate(&client, member);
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
    make_long_bytes(client.memory, size);
    /* From 1 byte to 2 MiB, with as many in each doubling. */
    for (size_t i = 0; i < count; i++) {
        const uint32_t least = 1U << random_below(&seed, 21);
        const struct shape in = {.size = least + random_below(&seed, least)};
        const uint8_t *data = client.memory + random_below(&seed, size - 2 * least);

        jobs[i].input[0] = (struct cubatch_input){.data = data, .size = in.size};
        if (!expect_stats(data, in.size, &expected[i]))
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
