#include "tests/support/camera.h"

#include "kernels/steps/reduce/bbox.h"
#include "kernels/steps/step.h"
#include "tests/support/random.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool failed(const char *cause)
{
    (void)fprintf(stderr, "a camera: %s\n", cause);
    return false;
}

/* Noise, with a bright block in a new place each time. */
static void film(uint8_t *pixels, const struct shape *frame, uint64_t *seed)
{
    const uint64_t left = random_below(seed, frame->width * 3 / 4);
    const uint64_t top = random_below(seed, frame->height * 3 / 4);

    for (uint64_t i = 0; i < frame->size; i++)
        pixels[i] = (uint8_t)(60 + random_below(seed, 32));
    for (uint64_t y = top; y < top + frame->height / 4; y++)
        memset(pixels + y * frame->width + left, 250, frame->width / 4);
}

bool camera_open(struct camera *camera, const char *socket, const struct shape *frame,
                 uint64_t seed)
{
    struct reference_memory memory = {0};
    cubatch_pipeline *pipeline = NULL;
    void *region = NULL;
    bool made = true;

    *camera = (struct camera){0};
    if (cubatch_connect(socket, &camera->gpu) ||
        cubatch_pipeline_open(camera->gpu, MOTION_PIPELINE, &pipeline) ||
        cubatch_region_alloc(camera->gpu, CAMERA_FRAMES * frame->size, &region))
        return failed(cubatch_last_error());
    for (unsigned i = 0; i < CAMERA_FRAMES && made; i++) {
        uint8_t *pixels = (uint8_t *)region + i * frame->size;
        uint64_t record[BBOX_FIELDS] = {0};
        struct shape out;

        film(pixels, frame, &seed);
        camera->jobs[i] = (struct cubatch_job){.pipeline = pipeline,
                                               .format = frame->format,
                                               .width = frame->width,
                                               .height = frame->height,
                                               .flags = i ? 0 : CUBATCH_FIRST_FRAME,
                                               .input = {{.data = pixels, .size = frame->size}}};

        void *partial = reference_run_next(MOTION_PIPELINE, frame, pixels, &out, &memory);
        if (partial)
            step_bbox.finish(partial, record);
        memcpy(&camera->expected[i], record, sizeof record);
        made = partial && (record[BBOX_NONZERO] > 0) == (i > 0);
        free(partial);
    }
    reference_forget(&memory);
    return made || failed("its film does not show the motion that it should");
}

bool camera_step(struct camera *camera, unsigned depth)
{
    struct cubatch_result result;
    size_t count = 0;

    for (; camera->submitted < camera->checked + depth; camera->submitted++) {
        struct cubatch_job *job = &camera->jobs[camera->submitted % CAMERA_FRAMES];

        job->tag = camera->submitted;
        if (cubatch_submit(camera->gpu, job, 1, NULL, 0))
            return failed(cubatch_last_error());
    }
    if (cubatch_reap(camera->gpu, &result, 1, &count, -1))
        return failed(cubatch_last_error());
    if (result.status)
        return failed(result.message);
    if (result.tag != camera->checked++)
        return failed("a record has come out of order");
    return memcmp(&result.record.bbox, &camera->expected[result.tag % CAMERA_FRAMES],
                  sizeof result.record.bbox) == 0 ||
           failed("a record differs from the CPU's");
}
