/* Items that are cut into slices give the same bytes as whole ones, wherever their data lies. */
#include "tests/support/stage.h"

#include <signal.h>
#include <stdio.h>

/* The shortest slices that there are. The GPU needs larger pictures to have several of them. */
#define OPTIONS "--slice-us 100"
#define SIDE (stage_is_fragile() ? 700U : 2900U)
#define PADDING 48U

enum place {
    IN_REGION,
    IN_PADDED_REGION,
    IN_BUFFER,
    PLACES
};

static double sliced(void)
{
    return test_daemon_number(&stage, "batches", "sliced");
}

static struct shape picture(enum format format)
{
    return shape_make(format, SIDE / 16 * 16, SIDE + 3, format_infos[format].channels);
}

static uint8_t *random_region(cubatch *gpu, uint64_t seed, uint64_t size)
{
    uint8_t *bytes = new_region(gpu, size);

    random_fill_runs(&seed, bytes, size);
    return bytes;
}

/* The input is packed unless it has one plane. */
static void check_text(cubatch *gpu, const char *text, enum format format, enum place place)
{
    const struct shape in = picture(format);
    const struct plane from = shape_plane(&in, 0);
    const uint64_t padding = place == IN_PADDED_REGION ? PADDING : 0;
    uint8_t *packed = random_region(gpu, strlen(text), in.size);
    struct shape out;
    uint8_t *expected = required(reference_run(text, &in, packed, &out));
    const struct plane to = shape_plane(&out, 0);
    const uint64_t pitch = to.row_bytes + (out.width ? padding : 0);
    uint8_t *spare = new_region(gpu, to.rows * pitch + from.rows * (from.row_bytes + padding));
    struct cubatch_job job = image_job(&in, packed, spare, to.rows * pitch);
    cubatch_buffer buffers[2];

    job.extension = &(struct cubatch_extension){.has_seed = 1};
    job.output.pitch = out.width ? pitch : 0;
    if (padding && format_infos[format].planes == 1) {
        job.input[0] = (struct cubatch_input){.data = spare + to.rows * pitch,
                                              .size = from.rows * (from.row_bytes + padding),
                                              .pitch = from.row_bytes + padding};
        copy_rows(spare + to.rows * pitch, job.input[0].pitch, packed, from.row_bytes, from);
    } else if (place == IN_BUFFER) {
        assert_ok(cubatch_buffer_alloc(gpu, in.size, &buffers[0]));
        assert_ok(cubatch_buffer_alloc(gpu, out.size, &buffers[1]));
        assert_ok(cubatch_buffer_upload(gpu, buffers[0], 0, packed, in.size));
        job.input[0] = (struct cubatch_input){.buffer = buffers[0], .size = in.size};
        job.output = (struct cubatch_output){.buffer = buffers[1], .size = out.size};
    }
    assert_ok(cubatch_run(gpu, text, &job, NULL));
    if (place == IN_BUFFER) {
        assert_ok(cubatch_buffer_download(gpu, buffers[1], 0, spare, out.size));
        assert_ok(cubatch_buffer_free(gpu, buffers[0]));
        assert_ok(cubatch_buffer_free(gpu, buffers[1]));
    }
    for (uint64_t row = 0; row < to.rows; row++)
        if (memcmp(spare + row * pitch, expected + row * to.row_bytes, to.row_bytes) != 0 ||
            (pitch > to.row_bytes && spare[row * pitch + to.row_bytes] != 0))
            fail_msg("%s is wrong in row %d, in place %d", text, (int)row, place);
    free(expected);
    assert_ok(cubatch_region_free(gpu, spare));
    assert_ok(cubatch_region_free(gpu, packed));
}

static void check_every_step(const char *options)
{
    static const struct {
        const char *text;
        enum format format;
    } cases[] = {{"convert=rgb,flip=hv,blur=31,crop=301x299+7+9", FORMAT_NV12},
                 {"convert=bgr,resize=1500x1100,tensor=f16", FORMAT_I420},
                 {"convert=rgb,resize=90x100,dilate=255", FORMAT_NV12},
                 {"resize=300x200,blur=255,tensor,scale=2:1", FORMAT_RGB},
                 {"erode=40,letterbox=900x1700,threshold=9", FORMAT_RGB},
                 {"blur=9,resize=9x7:area", FORMAT_RGB},
                 {"blur=9,resize=31x29:area,resize=1300x1200:nearest", FORMAT_BGR},
                 {"tensor,scale=3:2", FORMAT_RGB},
                 {"convert=rgb,resize=900x700:antialias,tensor=f16,softmax", FORMAT_RGB},
                 {"resize=7x5:antialias,resize=900x800:antialias,tensor=u8", FORMAT_BGR},
                 {"convert=rgb,resize=900x800,tensor:layout=hwc,softmax", FORMAT_NV12},
                 {"jitter:brightness=0.4:contrast=0.4,rotate=90,random_crop=400x300,random_flip,"
                  "resize=350x400:cubic,warp=400x300:matrix=1/0.2/0/-0.3/1/99",
                  FORMAT_BGR},
                 {"dilate=21,histogram", FORMAT_RGB}};

    stage_start(options);

    cubatch *gpu = connect_to(&stage);
    for (size_t i = 0; i < COUNT(cases); i++) {
        const double before = sliced();

        for (int place = 0; place < PLACES; place++)
            check_text(gpu, cases[i].text, cases[i].format, (enum place)place);
        assert_true(sliced() >= before + 2);
    }
    cubatch_close(gpu);
}

TEST(every_step_in_pinned_memory)
{
    check_every_step(OPTIONS);
}

TEST(every_step_in_memory_that_is_not_pinned)
{
    check_every_step(OPTIONS " --user-pinned-memory 0");
}

/* Returns the daemon's `batches.sliced`. */
static double run_records(const char *options, uint64_t records[4][64])
{
    static const char text[] = "resize=6000x3000[p];[p]stats[a];[p]threshold=250,bbox[b];"
                               "[p]tensor[t];[t]sum[c];[t]summary[d]";
    const struct shape in = shape_make(FORMAT_GRAY, 300, 200, 1);
    struct cubatch_output outputs[4];
    const struct cubatch_extension extension = {.stack = 2, .outputs = outputs, .output_count = 4};

    stage_start(options);

    cubatch *gpu = connect_to(&stage);
    struct cubatch_job job = image_job(&in, random_region(gpu, 1, 2 * in.size), NULL, 0);
    for (size_t i = 0; i < COUNT(outputs); i++)
        outputs[i] = (struct cubatch_output){.data = records[i], .size = sizeof records[i]};
    job.input[0].size *= 2;
    job.extension = &extension;
    assert_ok(cubatch_run(gpu, text, &job, NULL));
    cubatch_close(gpu);

    const double count = sliced();
    assert_true(test_daemon_stop(&stage, SIGTERM));
    return count;
}

TEST(the_records_of_a_stack_with_branches)
{
    uint64_t records[2][4][64] = {0};

    assert_true(run_records("--slice-us 100000000", records[0]) == 0);
    assert_true(run_records(OPTIONS, records[1]) >= 8);
    assert_int_equal(records[0][0][0], 6000 * 3000);
    assert_memory_equal(records[0], records[1], sizeof records[0]);
}

TEST(the_best_rows_of_all_slices)
{
    const struct shape in = shape_make(FORMAT_GRAY, 6000, 3000, 1);
    const uint32_t planted[] = {17000000, 5, 9000000};
    uint64_t record[1 + 2 * 100];

    stage_start(OPTIONS);

    cubatch *gpu = connect_to(&stage);
    uint8_t *bytes = new_region(gpu, in.size);
    const struct cubatch_job job = image_job(&in, bytes, (uint8_t *)record, sizeof record);

    for (size_t i = 0; i < COUNT(planted); i++)
        bytes[planted[i]] = (uint8_t)(9 - i);
    assert_ok(cubatch_run(gpu, "tensor:scale=1,top=4", &job, NULL));
    assert_int_equal(record[0], 4);
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(record[1 + 2 * i], i < COUNT(planted) ? planted[i] : 0);
    assert_true(sliced() >= 4);
    cubatch_close(gpu);
}

TEST(state_moves_on_only_with_a_frame_that_finishes)
{
    static const char text[] = "background=0.3,blur=101,diff,stats";
    const struct shape in = picture(FORMAT_RGB);
    struct reference_memory memory = {0};
    struct cubatch_result result;
    struct shape out;

    stage_start(OPTIONS);

    cubatch *gpu = connect_to(&stage);
    for (uint64_t frame = 0; frame < 4; frame++) {
        uint8_t *bytes = random_region(gpu, frame + 1, in.size);
        struct cubatch_job job = image_job(&in, bytes, NULL, 0);

        job.time_limit_ms = frame == 2;
        assert_fails(cubatch_run(gpu, text, &job, &result),
                     frame == 2 ? CUBATCH_TIMEOUT : CUBATCH_OK, "");
        if (frame == 2)
            continue;

        uint8_t *expected = required(reference_run_next(text, &in, bytes, &out, &memory));
        assert_memory_equal(&result.record.stats, expected, sizeof result.record.stats);
        free(expected);
    }
    reference_forget(&memory);
    cubatch_close(gpu);
}

TEST(a_users_kernel_runs_between_the_slices_of_other_steps)
{
    const struct shape in = picture(FORMAT_GRAY);
    struct shape out;

    stage_start(OPTIONS);

    struct actor *actor = actor_join();
    uint8_t *bytes = random_region(actor->gpu, 3, 2 * in.size);
    uint8_t *blurred = required(reference_run("blur=101", &in, bytes, &out));
    const struct cubatch_job job = image_job(&in, bytes, bytes + in.size, in.size);

    for (uint64_t i = 0; i < in.size; i++)
        blurred[i] = (uint8_t)(blurred[i] + 3);

    uint8_t *expected = required(reference_run("erode=51", &in, blurred, &out));
    assert_ok(cubatch_run(actor->gpu,
                          "kernel=shift:1,blur=1,kernel=shift:255,blur=101,kernel=shift:3,erode=51",
                          &job, NULL));
    assert_memory_equal(bytes + in.size, expected, in.size);
    assert_true(sliced() >= 7);
    free(expected);
    free(blurred);
}

STAGE_MAIN(ON_STAGE(every_step_in_pinned_memory), ON_STAGE(every_step_in_memory_that_is_not_pinned),
           ON_STAGE(the_records_of_a_stack_with_branches), ON_STAGE(the_best_rows_of_all_slices),
           ON_STAGE(state_moves_on_only_with_a_frame_that_finishes),
           ON_STAGE(a_users_kernel_runs_between_the_slices_of_other_steps))
