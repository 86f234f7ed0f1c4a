/* 32 cameras, each checked for motion on every frame. A frame goes to the GPU once. If something
 * in it has moved, the same copy is also turned into a detector's input.
 *
 *     cameras [COUNT [FRAMES]]     watches made-up cameras, in every other of which a ball rolls
 *     cameras --film FRAMES        writes camera 0 to standard output, as raw 1920x1080 NV12 */
#include <cubatch.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOTION "convert=gray,resize=480x270:area,blur=5,background=0.05,threshold=25,dilate=3,bbox"
#define DETECTOR "convert=rgb,letterbox=640x640,tensor"
#define WIDTH 1920
#define HEIGHT 1080
#define FRAME_BYTES ((size_t)WIDTH * HEIGHT * 3 / 2)
#define TENSOR_BYTES (sizeof(float) * 3 * 640 * 640)
#define MOVED_PIXELS_MIN 50
#define CAMERAS_MAX 256
#define RADIUS 90

struct camera {
    pthread_t thread;
    unsigned number;
    unsigned frames;
    unsigned tensors;
    int status;
    struct cubatch_bbox last; /* in the 480x270 image */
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
    struct cubatch_job upload = {.flags = CUBATCH_COPY};
    struct cubatch_job motion = {
        .format = CUBATCH_NV12, .width = WIDTH, .height = HEIGHT, .flags = CUBATCH_AFTER_EARLIER};
    struct cubatch_job detector = motion;
    struct cubatch_result results[2];
    cubatch_buffer resident = 0;
    void *frame = NULL;
    void *tensor = NULL;
    int status = CUBATCH_OK;

    /* The motion pipeline holds this camera's background, so each camera opens its own. */
    if ((status = cubatch_pipeline_open(gpu, MOTION, &motion.pipeline)) ||
        (status = cubatch_pipeline_open(gpu, DETECTOR, &detector.pipeline)) ||
        (status = cubatch_region_alloc(gpu, FRAME_BYTES, &frame)) ||
        (status = cubatch_region_alloc(gpu, TENSOR_BYTES, &tensor)) ||
        (status = cubatch_buffer_alloc(gpu, FRAME_BYTES, &resident)))
        return status;
    upload.input[0] = (struct cubatch_input){.data = frame, .size = FRAME_BYTES};
    upload.output = (struct cubatch_output){.buffer = resident, .size = FRAME_BYTES};
    motion.input[0] = detector.input[0] =
        (struct cubatch_input){.buffer = resident, .size = FRAME_BYTES};
    detector.output = (struct cubatch_output){.data = tensor, .size = TENSOR_BYTES};

    for (unsigned number = 0; number < camera->frames && !status; number++) {
        film(frame, camera->number, number);
        status = cubatch_run_many(gpu, NULL, (struct cubatch_job[]){upload, motion}, 2, results);
        if (status || results[1].record.bbox.nonzero < MOVED_PIXELS_MIN)
            continue;
        status = cubatch_run(gpu, NULL, &detector, NULL);
        /* Here `tensor` would go to the detector. */
        camera->last = results[1].record.bbox;
        camera->tensors++;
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

static int write_film(unsigned frames)
{
    static uint8_t frame[FRAME_BYTES];

    for (unsigned number = 0; number < frames; number++) {
        film(frame, 0, number);
        if (fwrite(frame, sizeof frame, 1, stdout) != 1)
            return EXIT_FAILURE;
    }
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    static struct camera cameras[CAMERAS_MAX];
    const unsigned long count = argc > 1 ? strtoul(argv[1], NULL, 10) : 32;
    const unsigned frames = argc > 2 ? (unsigned)strtoul(argv[2], NULL, 10) : 25;
    unsigned started = 0;
    int failed = 0;

    if (argc > 1 && strcmp(argv[1], "--film") == 0)
        return write_film(frames);
    for (; started < count && started < CAMERAS_MAX; started++) {
        cameras[started] = (struct camera){.number = started, .frames = frames};
        if (pthread_create(&cameras[started].thread, NULL, run_camera, &cameras[started]))
            break;
    }
    for (const struct camera *camera = cameras; camera < cameras + started; camera++) {
        failed |= pthread_join(camera->thread, NULL) || camera->status;
        printf("camera %u: motion in %u of %u frames", camera->number, camera->tensors, frames);
        if (camera->tensors)
            printf(", last at %ux%u+%u+%u", (unsigned)camera->last.width * 4,
                   (unsigned)camera->last.height * 4, (unsigned)camera->last.x * 4,
                   (unsigned)camera->last.y * 4);
        printf("\n");
    }
    return failed || started != count ? EXIT_FAILURE : EXIT_SUCCESS;
}
