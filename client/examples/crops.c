/* Cuts three boxes out of one picture. Each job gives its own box as a parameter, and gets two
 * results: a model's input, and a summary of the box's brightness. */
#include <cubatch.h>

#include <stdio.h>
#include <stdlib.h>

#define WIDTH 640
#define HEIGHT 480
#define SIDE 32

#define PIPELINE                                                                                   \
    "crop={box}[cut];"                                                                             \
    "[cut]resize=32x32,tensor[input];"                                                             \
    "[cut]summary[brightness]"

static uint8_t picture[HEIGHT][WIDTH];

static int run_box(cubatch *gpu, const char *box)
{
    float input[SIDE][SIDE] = {0};
    uint64_t brightness[8];
    const struct cubatch_parameter parameter = {"box", box};
    const struct cubatch_output outputs[] = {{.data = input, .size = sizeof input},
                                             {.data = brightness, .size = sizeof brightness}};
    struct cubatch_layout layouts[2] = {0};
    const struct cubatch_extension extension = {.parameters = &parameter,
                                                .parameter_count = 1,
                                                .outputs = outputs,
                                                .output_count = 2,
                                                .layouts = layouts,
                                                .layout_count = 2};
    const struct cubatch_job job = {.format = CUBATCH_GRAY,
                                    .width = WIDTH,
                                    .height = HEIGHT,
                                    .input = {{.data = picture, .size = sizeof picture}},
                                    .extension = &extension};
    struct cubatch_number mean;
    int status = cubatch_run(gpu, PIPELINE, &job, NULL);

    if (!status)
        status = cubatch_record_read("summary", brightness, "mean", 0, &mean);
    if (!status)
        printf("%s: the mean is %.1f, and the input starts with %.3f, at (%g, %g) of the picture\n",
               box, mean.value, (double)input[0][0], layouts[0].to_source[2],
               layouts[0].to_source[5]);
    return status;
}

int main(void)
{
    static const char *const boxes[] = {"64x64+0+0", "200x100+300+20", "500/400/40/80"};
    cubatch *gpu = NULL;

    /* The picture gets brighter from left to right. */
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            picture[y][x] = (uint8_t)(x / 4);

    int status = cubatch_connect(NULL, &gpu);
    for (size_t i = 0; i < sizeof boxes / sizeof boxes[0] && !status; i++)
        status = run_box(gpu, boxes[i]);
    if (status)
        (void)fprintf(stderr, "crops: %s\n", cubatch_last_error());
    cubatch_close(gpu);
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
