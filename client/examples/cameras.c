/* 32 cameras that give raw frames, each checked for motion on every frame. A frame goes to the GPU
 * once. If something in it has moved, the same job also turns it into a detector's input.
 * For compressed video, see motion.c.
 *
 *     cameras [COUNT [FRAMES]]     watches made-up cameras, in every other of which a ball rolls */
#include <cubatch.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define PIPELINE                                                                                   \
    "convert=gray,resize=480x270:area,blur=5,background=0.05,threshold=25,dilate=3,"               \
    "boxes:min=50[motion];when=motion,convert=rgb,letterbox=640x640,tensor[input]"
#define WIDTH 1920
#define HEIGHT 1080
#define FRAME_BYTES ((size_t)WIDTH * HEIGHT * 3 / 2)
#define CAMERAS_MAX 256
#define RADIUS 90

/* These are in the order of the pipeline's text. */
enum result {
    MOTION,
    TENSOR,
    RESULTS
};

static const char *const BOX_FIELDS[] = {"boxes.width", "boxes.height", "boxes.x", "boxes.y"};

struct camera {
    pthread_t thread;
    unsigned number;
    unsigned frames;
    unsigned tensors;
    int status;
    struct cubatch_number last[4]; /* BOX_FIELDS of the largest box in the last frame that moved */
};

/* A sky, a chequered floor and some grain. The ball comes in with the third frame. */
static void film(uint8_t *frame, unsigned camera, unsigned number)
{
    const int ball_x = camera % 2 || number < 2 ? -WIDTH : (int)(number * 70 % WIDTH);
    const int ball_y = 600 + (int)(camera % 32) * 10;
    uint32_t grain = camera * 1000 + number;

    for (int y = 0; y < HEIGHT; y++) {
        uint8_t *chroma = frame + (size_t)WIDTH * (size_t)(HEIGHT + y / 2);

        for (int x = 0; x < WIDTH; x++) {
            const int on_ball =
                (x - ball_x) * (x - ball_x) + (y - ball_y) * (y - ball_y) < RADIUS * RADIUS;
            const int in_sky = y < 400;

            grain = grain * 1664525 + 1013904223;
            frame[y * WIDTH + x] = (uint8_t)((on_ball  ? 190
                                              : in_sky ? 140 + y / 8
                                                       : 60 + (x / 160 + y / 136) % 2 * 30) +
                                             (int)(grain >> 28));
            chroma[x] = x % 2 ? (on_ball ? 170 : 112) : (on_ball ? 60 : in_sky ? 160 : 112);
        }
    }
}

static int watch(struct camera *camera, cubatch *gpu)
{
    struct cubatch_output outputs[RESULTS] = {0};
    struct cubatch_layout layouts[CUBATCH_RESULTS_MAX];
    const struct cubatch_extension extension = {
        .outputs = outputs, .output_count = RESULTS, .layouts = layouts, .layout_count = RESULTS};
    struct cubatch_job job = {.format = CUBATCH_NV12, .width = WIDTH, .height = HEIGHT};
    size_t count = 0;
    void *frame = NULL;
    int status = CUBATCH_OK;

    /* The pipeline holds this camera's background, so each camera opens its own. */
    if ((status = cubatch_pipeline_open(gpu, PIPELINE, &job.pipeline)) ||
        (status = cubatch_describe_results(gpu, NULL, &job, layouts, &count)) ||
        (status = cubatch_region_alloc(gpu, FRAME_BYTES, &frame)))
        return status;
    for (unsigned i = 0; i < RESULTS && !status; i++) {
        outputs[i].size = layouts[i].size;
        status = cubatch_region_alloc(gpu, outputs[i].size, &outputs[i].data);
    }
    job.input[0] = (struct cubatch_input){.data = frame, .size = FRAME_BYTES};
    job.extension = &extension;

    for (unsigned number = 0; number < camera->frames && !status; number++) {
        film(frame, camera->number, number);
        status = cubatch_run(gpu, NULL, &job, NULL);
        if (status || layouts[TENSOR].flags & CUBATCH_SKIPPED)
            continue;
        /* Here outputs[TENSOR] would go to the program's own detector. */
        camera->tensors++;
        for (unsigned i = 0; i < 4 && !status; i++)
            status = cubatch_record_read("boxes", outputs[MOTION].data, BOX_FIELDS[i], 0,
                                         &camera->last[i]);
    }
    return status;
}

/* With a connection of its own, a camera waits only for its own jobs. */
static void *run_camera(void *argument)
{
    struct camera *camera = argument;
    cubatch *gpu = NULL;

    if ((camera->status = cubatch_connect(NULL, &gpu)) || (camera->status = watch(camera, gpu)))
        (void)fprintf(stderr, "camera %u: %s\n", camera->number, cubatch_last_error());
    cubatch_close(gpu);
    return NULL;
}

int main(int argc, char **argv)
{
    static struct camera cameras[CAMERAS_MAX];
    const unsigned long count = argc > 1 ? strtoul(argv[1], NULL, 10) : 32;
    const unsigned frames = argc > 2 ? (unsigned)strtoul(argv[2], NULL, 10) : 25;
    unsigned started = 0;
    int failed = 0;

    for (; started < count && started < CAMERAS_MAX; started++) {
        cameras[started] = (struct camera){.number = started, .frames = frames};
        if (pthread_create(&cameras[started].thread, NULL, run_camera, &cameras[started]))
            break;
    }
    for (const struct camera *camera = cameras; camera < cameras + started; camera++) {
        failed |= pthread_join(camera->thread, NULL) || camera->status;
        printf("camera %u: motion in %u of %u frames", camera->number, camera->tensors, frames);
        if (camera->tensors)
            printf(", last at %.0fx%.0f+%.0f+%.0f", camera->last[0].value, camera->last[1].value,
                   camera->last[2].value, camera->last[3].value);
        printf("\n");
    }
    return failed || started != count ? EXIT_FAILURE : EXIT_SUCCESS;
}
