/* The loads of frames that go through cubatch. */
#include "tests/bench/client.h"
#include "tests/support/camera.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <string.h>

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
    static uint8_t *expected[DEPTH_MAX];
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
            .format = CUBATCH_NV12,
            .width = VIDEO_WIDTH,
            .height = VIDEO_HEIGHT,
            .input = {{.data = frame, .size = VIDEO_IN_BYTES}},
            .output = {.data = frame + VIDEO_IN_BYTES, .size = VIDEO_OUT_BYTES}};
    }
    return client_circulate(&client, NULL) && check_tensors(&client, expected) &&
           client_circulate(&client, member) && check_tensors(&client, expected);
}

bool load_resident_frames(struct member *member, const void *context)
{
    const struct frames *frames = make_frames(((const struct through_cubatch *)context)->quick);
    static struct client client;
    cubatch_buffer in = 0;
    cubatch_buffer out = 0;

    if (!frames)
        return load_failed("the frames", "out of memory");
    if (!client_open(&client, context, VIDEO_PIPELINE, 0))
        return false;

    const uint64_t out_bytes = frames->count * VIDEO_OUT_BYTES;
    void *tensors = NULL;
    if (cubatch_buffer_alloc(client.gpu, frames->offsets[frames->count], &in) ||
        cubatch_buffer_alloc(client.gpu, out_bytes, &out) ||
        cubatch_buffer_upload(client.gpu, in, 0, frames->bytes, frames->offsets[frames->count]))
        return load_failed("uploading", cubatch_last_error());
    client.depth = frames->count;
    for (unsigned i = 0; i < frames->count; i++)
        client.jobs[i] = (struct cubatch_job){
            .format = CUBATCH_NV12,
            .width = frames->widths[i],
            .height = frames->heights[i],
            .matrix = CUBATCH_BT709,
            .input = {{.buffer = in,
                       .offset = frames->offsets[i],
                       .size = frames->offsets[i + 1] - frames->offsets[i]}},
            .output = {.buffer = out, .offset = i * VIDEO_OUT_BYTES, .size = VIDEO_OUT_BYTES}};
    if (!client_circulate(&client, member))
        return false;
    if (cubatch_region_alloc(client.gpu, out_bytes, &tensors) ||
        cubatch_buffer_download(client.gpu, out, 0, tensors, out_bytes))
        return load_failed("downloading", cubatch_last_error());
    return check_frames(frames, tensors, 0, false);
}

bool costly_prepare(struct costly *costly, bool is_small)
{
    const struct shape in = shape_make(FORMAT_RGB, VIDEO_WIDTH, VIDEO_HEIGHT, 3);
    static uint8_t frame[(size_t)VIDEO_WIDTH * VIDEO_HEIGHT * 3];
    uint64_t seed = 1;

    random_fill(&seed, frame, in.size);
    costly->pipeline =
        is_small ? "resize=640x360,blur=255,stats" : "resize=7680x4320,blur=255,stats";
    costly->frame = frame;
    return expect_record(costly->pipeline, &in, frame, &costly->expected);
}

bool load_costly(struct member *member, const void *context)
{
    const uint64_t size = (uint64_t)VIDEO_WIDTH * VIDEO_HEIGHT * 3;
    const struct costly *costly = context;
    static struct client client;

    client.expected = &costly->expected;
    if (!client_open(&client, &costly->through, costly->pipeline, size))
        return false;
    client.jobs[0] = (struct cubatch_job){
        .format = CUBATCH_RGB,
        .width = VIDEO_WIDTH,
        .height = VIDEO_HEIGHT,
        .input = {{.data = memcpy(client.memory, costly->frame, size), .size = size}}};
    return client_circulate(&client, member);
}

bool load_growing_frames(struct member *member, const void *context)
{
    static const char pipeline[] = "convert=rgb,resize=1920x1080,tensor,stats";
    const struct shape in = shape_make(FORMAT_NV12, 1280, 720, 3);
    static struct cubatch_stats expected[DEPTH_MAX];
    static struct client client = {.expected = expected};
    uint64_t seed = member_index(member);

    if (!client_open(&client, context, pipeline, in.size))
        return false;
    for (size_t i = 0; i < client.depth; i++) {
        uint8_t *frame = client.memory + i * in.size;

        random_fill(&seed, frame, in.size);
        client.jobs[i] = (struct cubatch_job){.format = CUBATCH_NV12,
                                              .width = in.width,
                                              .height = in.height,
                                              .input = {{.data = frame, .size = in.size}}};
        if (!expect_record(pipeline, &in, frame, &expected[i]))
            return false;
    }
    return client_circulate(&client, NULL) && client_circulate(&client, member);
}
