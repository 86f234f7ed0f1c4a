/* Buffers that stay on the GPU. a, b and c fill the budget, and a job runs. Then e takes a's
 * place, and a second job uses b and c without their being uploaded again.
 *
 *     cubatchd --device-memory 48M &
 *     cc resident_buffers.c -lcubatch && ./a.out
 */
#include <cubatch.h>
#include <stdio.h>
#include <stdlib.h>

#define FLOATS (4 << 20)
#define BYTES (FLOATS * sizeof(float))

static float values[FLOATS];

static int make(cubatch *gpu, float value, cubatch_buffer *buffer)
{
    for (int i = 0; i < FLOATS; i++)
        values[i] = value;
    return cubatch_buffer_alloc(gpu, BYTES, buffer) ||
           cubatch_buffer_upload(gpu, *buffer, 0, values, BYTES);
}

static int combine(cubatch *gpu, const char *step, cubatch_buffer x, cubatch_buffer y,
                   cubatch_buffer out)
{
    const struct cubatch_job job = {.format = CUBATCH_F32,
                                    .input = {{.buffer = x, .size = BYTES}},
                                    .second = {.buffer = y, .size = BYTES},
                                    .output = {.buffer = out, .size = BYTES}};

    return cubatch_run(gpu, step, &job, NULL);
}

static int compute(cubatch *gpu, struct cubatch_capacity *memory)
{
    cubatch_buffer a = 0;
    cubatch_buffer b = 0;
    cubatch_buffer c = 0;
    cubatch_buffer e = 0;

    return make(gpu, 2, &a) || make(gpu, 3, &b) || cubatch_buffer_alloc(gpu, BYTES, &c) ||
           combine(gpu, "add", a, b, c) || /* c = a + b */
           cubatch_buffer_free(gpu, a) || cubatch_buffer_alloc(gpu, BYTES, &e) ||
           combine(gpu, "mul", b, c, e) || /* e = b * c */
           cubatch_buffer_download(gpu, e, 0, values, BYTES) ||
           cubatch_measure(gpu, NULL, NULL, memory);
}

int main(void)
{
    struct cubatch_capacity memory;
    cubatch *gpu = NULL;
    int right = 0;

    if (cubatch_connect(NULL, &gpu) || compute(gpu, &memory)) {
        (void)fprintf(stderr, "%s\n", cubatch_last_error());
        cubatch_close(gpu);
        return EXIT_FAILURE;
    }
    cubatch_close(gpu);
    for (int i = 0; i < FLOATS; i++)
        right += values[i] == 3 * (2 + 3);
    printf("%d of %d values are right, with %d of %d MiB in use\n", right, FLOATS,
           (int)(memory.used >> 20), (int)(memory.budget >> 20));
    return right == FLOATS ? EXIT_SUCCESS : EXIT_FAILURE;
}
