/* The min, max and runs of 1,000 byte arrays of different lengths, in one call.
 *
 *     cc ragged_stats.c -lcubatch && ./a.out
 */
#include <cubatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ARRAYS = 1000,
    LONGEST = 20000
};

static uint8_t bytes[ARRAYS][LONGEST];
static struct cubatch_job jobs[ARRAYS];
static struct cubatch_result results[ARRAYS];

/* Fills in an array, and returns what the daemon should find. */
static struct cubatch_stats make_array(uint8_t *array, uint64_t length, unsigned *seed)
{
    struct cubatch_stats stats = {.count = length, .min = length ? 255 : 0};

    for (uint64_t i = 0; i < length; i++) {
        array[i] = i && rand_r(seed) % 8 ? array[i - 1] : (uint8_t)rand_r(seed);
        stats.min = array[i] < stats.min ? array[i] : stats.min;
        stats.max = array[i] > stats.max ? array[i] : stats.max;
        stats.runs += i == 0 || array[i] != array[i - 1];
    }
    return stats;
}

int main(void)
{
    static struct cubatch_stats expected[ARRAYS];
    unsigned seed = 1;
    cubatch *gpu = NULL;
    int right = 0;

    for (int i = 0; i < ARRAYS; i++) {
        jobs[i].input[0].data = bytes[i];
        jobs[i].input[0].size = (uint64_t)(i * i % LONGEST);
        expected[i] = make_array(bytes[i], jobs[i].input[0].size, &seed);
    }

    if (cubatch_connect(NULL, &gpu) || cubatch_run_many(gpu, "stats", jobs, ARRAYS, results)) {
        (void)fprintf(stderr, "%s\n", cubatch_last_error());
        cubatch_close(gpu);
        return EXIT_FAILURE;
    }
    cubatch_close(gpu);

    for (int i = 0; i < ARRAYS; i++) {
        const struct cubatch_stats *found = &results[i].record.stats;

        right += found->min == expected[i].min && found->max == expected[i].max &&
                 found->runs == expected[i].runs;
        if (i % 333 == 1)
            printf("array %d: %" PRIu64 " bytes, min %" PRIu64 ", max %" PRIu64 ", %" PRIu64
                   " runs\n",
                   i, found->count, found->min, found->max, found->runs);
    }
    printf("%d of %d arrays are right\n", right, ARRAYS);
    return right == ARRAYS ? EXIT_SUCCESS : EXIT_FAILURE;
}
