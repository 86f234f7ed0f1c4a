/* Jobs that start with `decode`, on their way through the worker. The files are BMP, which decodes
 * exactly. test_images.py checks the formats themselves. */
#include "tests/support/bmp.h"
#include "tests/support/stage.h"

#include <stdio.h>

/* The CPU's steps take tens of times as long under a sanitizer, so they get less work. A GPU needs
 * the larger size, or it finishes a picture within one slice. */
#if defined(CUBATCH_SANITIZED) && !defined(CUBATCH_HAVE_CUDA)
#define PHOTOS 6U
#define LARGE "600x400"
#else
#define PHOTOS 60U
#define LARGE "2000x1500"
#endif
#define SIDE_MAX 300U
#define PHOTO_BYTES (UINT64_C(4) * SIDE_MAX * SIDE_MAX)
#define OUTPUT_BYTES (sizeof(float) * 3 * SIDE_MAX * SIDE_MAX)

struct photo {
    struct shape shape;
    uint8_t pixels[PHOTO_BYTES];
};

struct album {
    cubatch *gpu;
    uint8_t *files;
    uint8_t *outputs;
    struct photo photos[PHOTOS];
    struct cubatch_job jobs[PHOTOS];
    struct cubatch_result results[PHOTOS];
};

static struct album album;

static void draw_photo(unsigned index, uint32_t width, uint32_t height)
{
    struct photo *photo = &album.photos[index];
    uint8_t *file = album.files + index * PHOTO_BYTES;
    uint64_t seed = index;

    photo->shape = shape_make(FORMAT_RGB, width, height, 3);
    random_fill(&seed, photo->pixels, photo->shape.size);
    album.jobs[index] = bytes_job(file, bmp_write(file, photo->pixels, width, height));
    album.jobs[index].output =
        (struct cubatch_output){.data = album.outputs + index * OUTPUT_BYTES, .size = OUTPUT_BYTES};
}

static void open_album(const char *options)
{
    uint64_t seed = 1;

    stage_start(options);
    album.gpu = actor_join()->gpu;
    album.files = new_region(album.gpu, PHOTOS * PHOTO_BYTES);
    album.outputs = new_region(album.gpu, PHOTOS * OUTPUT_BYTES);
    for (unsigned i = 0; i < PHOTOS; i++)
        draw_photo(i, 1 + random_below(&seed, SIDE_MAX), 1 + random_below(&seed, SIDE_MAX));
    if (cubatch_run(album.gpu, "decode", album.jobs, NULL) == CUBATCH_UNSUPPORTED)
        skip_because("there is no library for BMP files");
}

static void assert_made(unsigned index, const char *steps, const void *output)
{
    const struct photo *photo = &album.photos[index];
    struct shape out;
    uint8_t *expected = required(reference_run(steps, &photo->shape, photo->pixels, &out));

    assert_ok(album.results[index].status);
    assert_true(memcmp(output, expected, out.size) == 0);
    free(expected);
}

static void run_album(const char *steps)
{
    char text[128];

    (void)snprintf(text, sizeof text, "decode,%s", steps);
    memset(album.outputs, 0, PHOTOS * OUTPUT_BYTES);
    assert_ok(cubatch_run_many(album.gpu, text, album.jobs, PHOTOS, album.results));
    for (unsigned i = 0; i < PHOTOS; i++)
        assert_made(i, steps, album.jobs[i].output.data);
}

static void run_each_kind(void)
{
    run_album("flip=none");
    run_album("convert=bgr,resize=64x48,tensor");
    run_album("resize=300x300,blur=31,convert=gray");
}

TEST(the_steps_after_decode_give_what_they_give_for_the_pixels)
{
    open_album(NULL);
    run_each_kind();
    assert_int_equal(test_daemon_number(&stage, "images", "decoded_cpu"), 3 * PHOTOS + 1);
}

TEST(so_do_long_stages)
{
    open_album("--slice-us 100");
    run_each_kind();
    run_album("resize=" LARGE ",blur=15,resize=50x50:area");
    assert_true(test_daemon_number(&stage, "batches", "sliced") > 0);
}

TEST(a_budget_of_a_few_pictures_is_enough)
{
    open_album("--device-memory 2M");
    run_each_kind();
    assert_true(test_daemon_number(&stage, "memory", "peak") <= 2 * MIB);
}

TEST(results_may_be_records_branches_and_buffers)
{
    static const char *const texts[] = {"decode[p];[p]flip=v[image];[p]stats[record]",
                                        "decode,flip=v[image];decode,stats[record]"};
    cubatch_buffer buffer = 0;
    struct cubatch_stats record;

    open_album(NULL);
    assert_ok(cubatch_buffer_alloc(album.gpu, PHOTO_BYTES, &buffer));
    for (unsigned i = 0; i < 2 * COUNT(texts); i++) {
        const struct photo *photo = &album.photos[i];
        const struct cubatch_stats expected = reference_stats(photo->pixels, photo->shape.size);
        const struct cubatch_output outputs[] = {{.buffer = buffer, .size = PHOTO_BYTES},
                                                 {.data = &record, .size = sizeof record}};
        struct cubatch_job job =
            bytes_job(album.jobs[i].input[0].data, album.jobs[i].input[0].size);

        assert_ok(cubatch_run(album.gpu, "decode,stats", &job, &album.results[i]));
        assert_true(stats_are_equal(&album.results[i].record.stats, &expected));

        job.output = outputs[0];
        assert_ok(cubatch_run(album.gpu, "decode", &job, NULL));
        assert_ok(cubatch_buffer_download(album.gpu, buffer, 0, album.outputs, PHOTO_BYTES));
        assert_made(i, "flip=none", album.outputs);

        job.output = (struct cubatch_output){0};
        job.extension = &(struct cubatch_extension){.outputs = outputs, .output_count = 2};
        assert_ok(cubatch_run(album.gpu, texts[i / 2], &job, NULL));
        assert_ok(cubatch_buffer_download(album.gpu, buffer, 0, album.outputs, PHOTO_BYTES));
        assert_made(i, "flip=v", album.outputs);
        assert_true(stats_are_equal(&record, &expected));
    }
}

TEST(state_a_second_input_and_a_kernel_may_follow)
{
    static float ones[8 * 8 * 3];
    struct reference_memory memory = {0};
    struct shape out;

    open_album(NULL);
    assert_ok(
        cubatch_run_many(album.gpu, "decode,resize=32x32,diff", album.jobs, 5, album.results));
    for (unsigned i = 0; i < 5; i++) {
        uint8_t *expected = required(reference_run_next("resize=32x32,diff", &album.photos[i].shape,
                                                        album.photos[i].pixels, &out, &memory));

        assert_memory_equal(album.jobs[i].output.data, expected, out.size);
        free(expected);
    }
    reference_forget(&memory);

    assert_ok(
        cubatch_run_many(album.gpu, "decode,kernel=shift:3", album.jobs, PHOTOS, album.results));
    for (unsigned i = 0; i < PHOTOS; i++)
        assert_true(is_shifted(album.photos[i].pixels, album.jobs[i].output.data,
                               album.photos[i].shape.size, 3));

    draw_photo(0, 8, 8);
    for (unsigned i = 0; i < COUNT(ones); i++)
        ones[i] = 1;
    album.jobs[0].second = (struct cubatch_input){.data = ones, .size = sizeof ones};
    assert_ok(cubatch_run(album.gpu, "decode,tensor,add", album.jobs, NULL));

    float *tensor =
        required(reference_run("tensor", &album.photos[0].shape, album.photos[0].pixels, &out));
    for (unsigned i = 0; i < COUNT(ones); i++)
        assert_true(((float *)album.jobs[0].output.data)[i] == tensor[i] + 1);
    free(tensor);
}

static void assert_refused(struct cubatch_job job, int status, const char *part)
{
    job.pipeline = open_pipeline(album.gpu, "decode");
    assert_ok(cubatch_submit(album.gpu, &job, 1, NULL, 0));

    const struct cubatch_result result = reap_one(album.gpu);
    assert_contains(result.message, part);
    assert_int_equal(result.status, status);
}

TEST(a_job_that_is_not_one_whole_file_is_refused)
{
    cubatch_pipeline *pipeline = NULL;
    cubatch_buffer buffer = 0;

    open_album("--image-pixels 90000");
    assert_ok(cubatch_buffer_alloc(album.gpu, PHOTO_BYTES, &buffer));
    draw_photo(0, SIDE_MAX, SIDE_MAX);

    struct cubatch_job job = album.jobs[0];
    job.extension = &(struct cubatch_extension){.stack = 2};
    assert_refused(job, CUBATCH_BAD_REQUEST, "no stack");
    job = album.jobs[0];
    job.flags = CUBATCH_MORE_FOLLOWS;
    assert_refused(job, CUBATCH_BAD_REQUEST, "not pieces");
    job = album.jobs[0];
    job.input[0] = (struct cubatch_input){.buffer = buffer, .size = 100};
    assert_refused(job, CUBATCH_BAD_REQUEST, "not in a resident buffer");
    assert_refused(image_job(&album.photos[0].shape, album.files, album.outputs, OUTPUT_BYTES),
                   CUBATCH_BAD_SHAPE, "decoded already");
    job = album.jobs[0];
    job.output.size = 269999;
    assert_refused(job, CUBATCH_BAD_SHAPE, "rgb 300x300: 269999 of 270000 bytes");
    job.input[0].size = 0;
    assert_refused(job, CUBATCH_BAD_DATA, "empty");

    /* A bad file has written nothing, so its buffer is not lost. */
    job.input[0].size = 1000;
    job.output = (struct cubatch_output){.buffer = buffer, .size = PHOTO_BYTES};
    assert_refused(job, CUBATCH_BAD_DATA, "cut short");
    assert_int_not_equal(place_of(album.gpu, buffer), CUBATCH_BUFFER_LOST);

    bmp_write_header(album.files, SIDE_MAX, SIDE_MAX + 1);
    assert_refused(album.jobs[0], CUBATCH_LIMIT, "300x301, and the daemon's --image-pixels");

    assert_fails(cubatch_pipeline_open(album.gpu, "flip=h,decode", &pipeline), CUBATCH_BAD_PIPELINE,
                 "must come first");
    assert_fails(cubatch_pipeline_open(album.gpu, "decode[a];stats[b]", &pipeline),
                 CUBATCH_BAD_PIPELINE, "decode[picture]");
}

TEST(an_operator_can_turn_a_format_off)
{
    open_album("--image-formats jpeg,PNG");
    assert_refused(album.jobs[0], CUBATCH_DENIED, "bmp, which the daemon's --image-formats");
    assert_int_equal(test_daemon_number(&stage, "images", "batches"), 0);
}

TEST(a_file_that_crashes_its_decoder_fails_alone)
{
    const unsigned culprit = PHOTOS / 2;

    open_album(NULL);
    if (!stage_is_fragile())
        skip_because("only the CPU backend can imitate this fault");
    draw_photo(culprit, MISCHIEF_WIDTH, 2);
    assert_fails(cubatch_run_many(album.gpu, "decode,flip=h", album.jobs, PHOTOS, album.results),
                 CUBATCH_FAULT, "ended the worker");
    for (unsigned i = 0; i < PHOTOS; i++)
        if (i != culprit)
            assert_made(i, "flip=h", album.jobs[i].output.data);
    assert_int_equal(stage_restarts(), 2);
}

TEST(a_kernel_that_traps_costs_the_photos_nothing)
{
    struct act act;

    open_album(NULL);

    const struct actor *culprit = actor_join();
    const struct cubatch_job trap = act_job(&act, culprit->act, memory_at(culprit->in, 1),
                                            memory_at(culprit->out, 1), MISCHIEF_TRAP, 0);
    cubatch_pipeline *pipeline = open_pipeline(album.gpu, "decode,blur=5");

    for (unsigned i = 0; i < PHOTOS; i++) {
        album.jobs[i].pipeline = pipeline;
        album.jobs[i].tag = i;
        assert_ok(cubatch_submit(album.gpu, &album.jobs[i], 1, NULL, 0));
        if (i == PHOTOS / 2)
            assert_ok(cubatch_submit(culprit->gpu, &trap, 1, NULL, 0));
    }
    assert_int_equal(reap_one(culprit->gpu).status, CUBATCH_FAULT);
    for (unsigned i = 0; i < PHOTOS; i++) {
        const struct cubatch_result result = reap_one(album.gpu);

        album.results[result.tag] = result;
        assert_made((unsigned)result.tag, "blur=5", album.jobs[result.tag].output.data);
    }
    assert_int_equal(stage_restarts(), 1);
}

STAGE_MAIN(ON_STAGE(the_steps_after_decode_give_what_they_give_for_the_pixels),
           ON_STAGE(so_do_long_stages), ON_STAGE(a_budget_of_a_few_pictures_is_enough),
           ON_STAGE(results_may_be_records_branches_and_buffers),
           ON_STAGE(state_a_second_input_and_a_kernel_may_follow),
           ON_STAGE(a_job_that_is_not_one_whole_file_is_refused),
           ON_STAGE(an_operator_can_turn_a_format_off),
           ON_STAGE(a_file_that_crashes_its_decoder_fails_alone),
           ON_STAGE(a_kernel_that_traps_costs_the_photos_nothing))
