/* A kernel of one's own, over mapped shared memory: particles on springs, moved for many steps.
 * The program reads them between steps with no copy, and checks the end against the formula.
 *
 *     particles [COUNT [STEPS]] */
#include <cubatch.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define BLOCK_THREADS 256
#define STEPS_A_ROUND 100
#define STEP_SECONDS 0.001F

struct particle {
    float x;
    float speed;
};

static const char source[] =
    "struct particle { float x, speed; };\n"
    "__global__ void advance(particle *all, unsigned count, float seconds)\n"
    "{\n"
    "    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    if (i >= count)\n"
    "        return;\n"
    "    particle p = all[i];\n"
    "    p.speed -= p.x * seconds / 2;\n"
    "    p.x += p.speed * seconds;\n"
    "    p.speed -= p.x * seconds / 2;\n"
    "    all[i] = p;\n"
    "}\n";

static void check(int status)
{
    if (status) {
        (void)fprintf(stderr, "particles: %s\n", cubatch_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    const unsigned count = argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : 100000;
    const unsigned steps = argc > 2 ? (unsigned)strtoul(argv[2], NULL, 10) : 5000;
    const float seconds = STEP_SECONDS;
    struct cubatch_launch launch = {.grid = {(count + BLOCK_THREADS - 1) / BLOCK_THREADS},
                                    .block = {BLOCK_THREADS}};
    static struct cubatch_job jobs[STEPS_A_ROUND];
    static struct cubatch_result results[STEPS_A_ROUND];
    cubatch *gpu = NULL;
    void *memory = NULL;

    check(cubatch_connect(NULL, &gpu));
    check(cubatch_kernel_load(gpu, &(struct cubatch_code){.data = source}, &launch.kernel, NULL));
    check(cubatch_region_alloc(gpu, count * sizeof(struct particle), &memory));

    struct particle *particles = memory;
    for (unsigned i = 0; i < count; i++)
        particles[i].x = (float)(i + 1) / (float)count;

    const struct cubatch_argument arguments[] = {
        {.kind = CUBATCH_IN_OUT, .data = particles, .size = count * sizeof *particles},
        {.kind = CUBATCH_VALUE, .data = &count, .size = sizeof count},
        {.kind = CUBATCH_VALUE, .data = &seconds, .size = sizeof seconds},
    };
    launch.arguments = arguments;
    launch.argument_count = 3;
    /* Each step needs the one before, and a round of them is sent at once. */
    for (int i = 0; i < STEPS_A_ROUND; i++)
        jobs[i] = (struct cubatch_job){.launch = &launch, .flags = CUBATCH_AFTER_EARLIER};
    for (unsigned done = 0, round = 0; done < steps; done += round) {
        round = steps - done < STEPS_A_ROUND ? steps - done : STEPS_A_ROUND;
        check(cubatch_run_many(gpu, NULL, jobs, round, results));
        if ((done + round) % 1000 == 0)
            printf("after %u steps the last particle is at %+.4f\n", done + round,
                   particles[count - 1].x);
    }

    unsigned right = 0;
    for (unsigned i = 0; i < count; i++)
        right +=
            fabs(particles[i].x - (i + 1.0) / count * cos(steps * (double)STEP_SECONDS)) < 1e-3;
    printf("%u of %u particles are where they should be\n", right, count);
    cubatch_close(gpu);
    return right == count ? EXIT_SUCCESS : EXIT_FAILURE;
}
