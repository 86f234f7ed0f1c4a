#include "client/cli/commands/run_layout.h"

#include "client/cli/commands/run_decode.h"
#include "client/cli/formats/frame.h"

#define STACK_FRAMES_MAX 4096U
#define STACK_BYTES_MAX (UINT64_C(2) << 20) /* of its inputs and results together */
#define ALIGNMENT 256U

static uint64_t aligned(uint64_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Decides whether the frames of an array go in stacks, and returns how many items a job may have. A
 * user's kernel gets single frames, so that a fault fails only the frames from there on. So does
 * a pipeline whose results may be null or differ in size. */
static uint64_t choose_stack(struct stream *stream, uint64_t window_bytes)
{
    const struct stream_settings *settings = stream->settings;
    uint64_t item_bytes = stream->input.item_bytes * settings->outline.inputs;

    if (stream->input.kind != INPUT_NPY || !stream->input.is_video || settings->code.path ||
        !settings->outline.daemon_has_stacks || settings->outline.results_vary)
        return 1;
    for (size_t i = 0; i < settings->outline.result_count; i++)
        item_bytes += stream->outputs[i].shape.size;

    const uint64_t items =
        smaller(smaller(STACK_FRAMES_MAX, stream->input.items_max),
                smaller(STACK_BYTES_MAX, window_bytes / WINDOW_MAX) / item_bytes);
    stream->stack_max = items > 1 ? (uint32_t)items : 0;
    return items > 1 ? items : 1;
}

/* Lays out a slot, and returns how many jobs the input may need. */
static uint64_t lay_out_slot(struct stream *stream, uint64_t window_bytes)
{
    const uint64_t items = choose_stack(stream, window_bytes);
    const uint64_t input_bytes = aligned(items * stream->input.item_bytes);
    uint64_t end = input_bytes;

    for (size_t i = 0; i < stream->settings->outline.result_count; i++) {
        struct stream_output *output = &stream->outputs[i];

        output->offset = end;
        output->room = items * output->shape.size;
        end += aligned(output->room);
    }
    stream->second_offset = end;
    stream->slot_bytes =
        ALIGNMENT + (stream->input.items_max ? end + (stream->has_second ? input_bytes : 0) : 0);
    return stream->input.items_max / items + (stream->input.items_max % items != 0);
}

/* A photo is described as its picture. */
static int ask_for_layouts(const struct stream *stream, struct cubatch_layout *layouts)
{
    cubatch *gpu = stream->client->lease.connection->gpu;
    struct cubatch_job job;
    uint64_t length = 0;
    const struct cubatch_extension extension =
        job_describe_item(stream, stream->input.item_bytes, &length);
    struct cubatch_shape shape = {0};
    size_t count = 0;
    int status = job_fill_common(stream, &job);

    if (status)
        return status;
    job.input[0].size =
        stream->input.kind == INPUT_PHOTO ? frame_bytes(&job) : stream->input.item_bytes;
    job.extension = &extension;
    if (stream->settings->outline.daemon_has_stacks)
        return cubatch_describe_results(gpu, NULL, &job, layouts, &count);
    status = cubatch_describe(gpu, NULL, &job, &shape);
    layouts[0] = (struct cubatch_layout){.size = shape.size,
                                         .format = shape.format,
                                         .width = shape.width,
                                         .height = shape.height,
                                         .channels = shape.channels};
    return status;
}

static int describe_outputs(struct stream *stream)
{
    static const struct cubatch_job any_picture;
    const struct pipeline_outline *pipeline = &stream->settings->outline;
    const bool is_photo = stream->input.kind == INPUT_PHOTO;
    /* A record has the same size for every picture. */
    const struct cubatch_job *picture = pipeline->array_count ? &stream->input.job : &any_picture;
    struct cubatch_layout layouts[CUBATCH_RESULTS_MAX] = {{0}};

    if (!is_photo || !decode_recall_layouts(picture, layouts, pipeline->result_count)) {
        const int status = ask_for_layouts(stream, layouts);

        if (status)
            return status;
        if (is_photo)
            decode_remember_layouts(picture, layouts, pipeline->result_count);
    }
    for (size_t i = 0; i < pipeline->result_count; i++)
        stream->outputs[i].shape = layouts[i];
    return CUBATCH_OK;
}

int layout_choose(struct stream *stream)
{
    const uint64_t window_bytes = stream->settings->limits.window_bytes;
    const int status = describe_outputs(stream);

    if (status)
        return status;

    const uint64_t jobs = lay_out_slot(stream, window_bytes);
    /* Photos differ a little in size, and a slightly larger one should not need a new region. */
    if (stream->input.kind == INPUT_PHOTO)
        stream->slot_bytes =
            round_up(stream->slot_bytes, UINT64_C(1) << (61 - __builtin_clzll(stream->slot_bytes)));
    stream->window = smaller(smaller(WINDOW_MAX, jobs), window_bytes / stream->slot_bytes);
    stream->window += stream->window == 0;
    return CUBATCH_OK;
}
