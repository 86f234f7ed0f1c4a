/* The load of a training run's augmentation: each image is cropped, resized and perhaps flipped. */
#include "proto/util/clock.h"
#include "tests/bench/client.h"
#include "tests/support/random.h"
#include "tests/support/reference.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CROPS_PIPELINE "crop=%s,resize=224x224,flip=%s,tensor"
#define IMAGES_MAX 2000U
#define IMAGE_WIDTH 640U
#define IMAGE_HEIGHT 480U
#define IMAGE_BYTES ((uint64_t)IMAGE_WIDTH * IMAGE_HEIGHT * 3)
#define TENSOR_BYTES (sizeof(float) * 3 * 224 * 224)
#define CHECK_EVERY 37U

/* Each side of a random box is from 160 to 480 pixels. The fixed box has the same mean area. */
#define SIDE_LEAST 160U
#define SIDE_MOST 480U
#define FIXED_BOX "320x320+160+80"

static const char *const sides[] = {"none", "h"};

struct crop {
    char box[32];
    unsigned side;
    struct cubatch_parameter parameters[2];
    struct cubatch_extension extension;
};

struct crops {
    struct client client; /* Its region has the images, and after them the tensors. */
    unsigned count;
    cubatch_buffer buffer; /* This is laid out as the region is. It is 0 if the region is used. */
    cubatch_pipeline *fixed[2]; /* one for each side */
    struct crop crops[IMAGES_MAX];
    struct cubatch_job jobs[IMAGES_MAX];
    struct cubatch_result results[IMAGES_MAX];
};

static void choose_crop(struct crop *crop, uint64_t *seed, bool box_varies)
{
    const uint32_t width = SIDE_LEAST + random_below(seed, SIDE_MOST - SIDE_LEAST + 1);
    const uint32_t height = SIDE_LEAST + random_below(seed, SIDE_MOST - SIDE_LEAST + 1);
    const uint32_t x = random_below(seed, IMAGE_WIDTH - width + 1);
    const uint32_t y = random_below(seed, IMAGE_HEIGHT - height + 1);

    if (box_varies)
        (void)snprintf(crop->box, sizeof crop->box, "%ux%u+%u+%u", width, height, x, y);
    else
        (void)snprintf(crop->box, sizeof crop->box, FIXED_BOX);
    crop->side = random_below(seed, 2);
    crop->parameters[0] = (struct cubatch_parameter){"box", crop->box};
    crop->parameters[1] = (struct cubatch_parameter){"side", sides[crop->side]};
    crop->extension =
        (struct cubatch_extension){.parameters = crop->parameters, .parameter_count = 2};
}

/* With the fixed box, the jobs have no parameters at all: each side has a pipeline of its own. */
static void make_jobs(struct crops *all, bool box_varies)
{
    uint8_t *memory = all->client.memory;
    uint64_t seed = 5;

    for (unsigned i = 0; i < all->count; i++) {
        const uint64_t in_at = i * IMAGE_BYTES;
        const uint64_t out_at = all->count * IMAGE_BYTES + i * TENSOR_BYTES;
        struct cubatch_job *job = &all->jobs[i];

        choose_crop(&all->crops[i], &seed, box_varies);
        *job = (struct cubatch_job){.pipeline = box_varies ? all->client.pipeline
                                                           : all->fixed[all->crops[i].side],
                                    .extension = box_varies ? &all->crops[i].extension : NULL,
                                    .format = CUBATCH_RGB,
                                    .width = IMAGE_WIDTH,
                                    .height = IMAGE_HEIGHT,
                                    .input = {{.data = memory + in_at, .size = IMAGE_BYTES}},
                                    .output = {.data = memory + out_at, .size = TENSOR_BYTES}};
        if (all->buffer) {
            job->input[0] =
                (struct cubatch_input){.buffer = all->buffer, .offset = in_at, .size = IMAGE_BYTES};
            job->output = (struct cubatch_output){
                .buffer = all->buffer, .offset = out_at, .size = TENSOR_BYTES};
        }
    }
}

static bool set_up(struct crops *all, const struct crop_settings *settings)
{
    struct client *client = &all->client;
    const uint64_t bytes = all->count * (IMAGE_BYTES + TENSOR_BYTES);
    void *memory = NULL;
    char text[96];

    (void)snprintf(text, sizeof text, CROPS_PIPELINE, "{box}", "{side}");
    if (!client_open(client, &settings->through, text, 0))
        return false;
    for (unsigned side = 0; side < 2; side++) {
        (void)snprintf(text, sizeof text, CROPS_PIPELINE, FIXED_BOX, sides[side]);
        if (cubatch_pipeline_open(client->gpu, text, &all->fixed[side]))
            return load_failed("a fixed box", cubatch_last_error());
    }
    if (cubatch_region_alloc(client->gpu, bytes, &memory))
        return load_failed("the images", cubatch_last_error());
    client->memory = memory;
    make_long_bytes(client->memory, all->count * IMAGE_BYTES);
    all->buffer = 0;
    if (settings->resident &&
        (cubatch_buffer_alloc(client->gpu, bytes, &all->buffer) ||
         cubatch_buffer_upload(client->gpu, all->buffer, 0, memory, all->count * IMAGE_BYTES)))
        return load_failed("uploading", cubatch_last_error());
    make_jobs(all, settings->box_varies);
    return true;
}

/* Compares some of the tensors with the CPU's, from a text that has the box and the side in it. */
static bool check_tensors(const struct crops *all)
{
    const struct shape in = shape_make(FORMAT_RGB, IMAGE_WIDTH, IMAGE_HEIGHT, 3);
    const uint64_t tensors_at = all->count * IMAGE_BYTES;
    uint8_t *tensors = all->client.memory + tensors_at;

    if (all->buffer && cubatch_buffer_download(all->client.gpu, all->buffer, tensors_at, tensors,
                                               all->count * TENSOR_BYTES))
        return load_failed("downloading", cubatch_last_error());
    for (unsigned i = 0; i < all->count; i += CHECK_EVERY) {
        const struct crop *crop = &all->crops[i];
        struct shape out;
        char text[96];

        (void)snprintf(text, sizeof text, CROPS_PIPELINE, crop->box, sides[crop->side]);

        uint8_t *expected = reference_run(text, &in, all->client.memory + i * IMAGE_BYTES, &out);
        const bool right =
            expected && memcmp(tensors + i * TENSOR_BYTES, expected, TENSOR_BYTES) == 0;
        free(expected);
        if (!right)
            return load_failed(text, "its tensor differs from the CPU's");
    }
    return true;
}

bool load_crops(struct member *member, const void *context)
{
    const struct crop_settings *settings = context;
    static struct crops all;

    all.count = settings->through.quick ? CHECK_EVERY + 1 : IMAGES_MAX;
    if (!set_up(&all, settings))
        return false;
    do {
        const uint64_t since_ns = clock_now_ns();

        if (cubatch_run_many(all.client.gpu, NULL, all.jobs, all.count, all.results))
            return load_failed("the crops", cubatch_last_error());
        member_time(member, clock_now_ns() - since_ns);
    } while (member_report(member, all.count));

    const bool right = check_tensors(&all);
    cubatch_close(all.client.gpu);
    return right;
}
