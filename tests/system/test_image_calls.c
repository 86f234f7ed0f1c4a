/* Image files through the library's calls. The files are PNGs without compression, which every
 * backend decodes exactly. */
#include "tests/support/fixture.h"

#define SIDE_MAX 64U
#define PIXEL_BYTES_MAX ((size_t)SIDE_MAX * SIDE_MAX * 3)
#define PNG_IDAT_AT 33U
#define GUARD 0xa5

struct photo {
    struct cubatch_shape shape;
    uint8_t pixels[PIXEL_BYTES_MAX];
    uint8_t file[PIXEL_BYTES_MAX + 256];
    uint64_t file_size;
};

static void put_u32(uint8_t *at, uint32_t value)
{
    for (unsigned i = 0; i < 4; i++)
        at[i] = (uint8_t)(value >> (24 - 8 * i));
}

/* Completes a chunk whose body is in place, and returns where the next one starts. */
static uint8_t *end_chunk(uint8_t *chunk, const char type[4], uint32_t size)
{
    uint32_t crc = UINT32_MAX;

    put_u32(chunk, size);
    memcpy(chunk + 4, type, 4);
    for (uint32_t i = 0; i < 4 + size; i++) {
        crc ^= chunk[4 + i];
        for (unsigned bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
    }
    put_u32(chunk + 8 + size, ~crc);
    return chunk + 12 + size;
}

static void write_header(struct photo *photo, uint32_t width, uint32_t height)
{
    static const uint8_t signature[] = {0x89, 'P', 'N', 'G', '\r', '\n', 0x1a, '\n'};
    uint8_t *body = photo->file + sizeof signature + 8;

    memcpy(photo->file, signature, sizeof signature);
    put_u32(body, width);
    put_u32(body + 4, height);
    body[8] = 8;
    body[9] = photo->shape.channels == 3 ? 2 : 0;
    end_chunk(body - 8, "IHDR", 13);
}

/* The caller frees it. */
static struct photo *new_photo(uint32_t width, uint32_t height, uint32_t channels)
{
    struct photo *photo = required(calloc(1, sizeof *photo));
    const size_t row_bytes = (size_t)width * channels;
    const uint32_t size = height * (width * channels + 1);
    const uint8_t stored_block[] = {
        0x78, 1, 1, (uint8_t)size, (uint8_t)(size >> 8), (uint8_t)~size, (uint8_t)(~size >> 8)};
    uint8_t *rows = photo->file + PNG_IDAT_AT + 8 + sizeof stored_block;
    uint64_t seed = size;
    uint32_t low = 1;
    uint32_t high = 0;

    photo->shape = (struct cubatch_shape){channels == 3 ? CUBATCH_RGB : CUBATCH_GRAY, width, height,
                                          channels, row_bytes * height};
    for (uint64_t i = 0; i < photo->shape.size; i++)
        photo->pixels[i] = (uint8_t)random_below(&seed, 256);
    write_header(photo, width, height);
    memcpy(rows - sizeof stored_block, stored_block, sizeof stored_block);
    for (size_t y = 0; y < height; y++)
        memcpy(rows + y * (row_bytes + 1) + 1, photo->pixels + y * row_bytes, row_bytes);
    for (uint32_t i = 0; i < size; i++) {
        low = (low + rows[i]) % 65521;
        high = (high + low) % 65521;
    }
    put_u32(rows + size, high << 16 | low);

    uint8_t *last = end_chunk(photo->file + PNG_IDAT_AT, "IDAT", size + 11);
    photo->file_size = (uint64_t)(end_chunk(last, "IEND", 0) - photo->file);
    return photo;
}

static struct cubatch_job file_job(const struct photo *photo, void *output, uint64_t size)
{
    return (struct cubatch_job){.input = {{.data = photo->file, .size = photo->file_size}},
                                .output = {.data = output, .size = size}};
}

TEST(a_header_gives_the_shape_with_no_daemon)
{
    struct photo *photo = new_photo(7, 5, 1);
    struct cubatch_shape shape;

    assert_ok(cubatch_image_shape(photo->file, photo->file_size, &shape));
    assert_memory_equal(&shape, &photo->shape, sizeof shape);
    assert_fails(cubatch_image_shape(photo->file, 20, &shape), CUBATCH_BAD_DATA, "cut short");
    assert_fails(cubatch_image_shape(NULL, 0, &shape), CUBATCH_BAD_DATA, "empty");
    assert_fails(cubatch_image_shape(NULL, 9, &shape), CUBATCH_BAD_REQUEST, "NULL");
    assert_fails(cubatch_image_shape(photo->file, 9, NULL), CUBATCH_BAD_REQUEST, "NULL");
    assert_string_equal(cubatch_status_name(CUBATCH_BAD_DATA), "bad_data");
    free(photo);
}

TEST(a_file_is_described_as_its_picture_is)
{
    static const char text[] = "decode[whole];[whole]resize=10,tensor[small];[whole]stats[levels]";
    cubatch *gpu = connect_to(&fixture_daemon);
    struct photo *photo = new_photo(60, 20, 3);
    struct cubatch_job jobs[] = {file_job(photo, NULL, 0),
                                 {.format = CUBATCH_RGB, .width = 60, .height = 20}};
    struct cubatch_capacity capacities[4];

    for (unsigned i = 0; i < COUNT(capacities); i++) {
        const char *given = i < 2 ? text : NULL;
        struct cubatch_job *job = &jobs[i % 2];
        struct cubatch_layout layouts[CUBATCH_RESULTS_MAX];
        struct cubatch_shape shape;
        size_t count = 0;

        job->pipeline = given ? NULL : open_pipeline(gpu, text);
        assert_ok(cubatch_describe(gpu, given, job, &shape));
        assert_int_equal(shape.size, sizeof(float[3][10][30]));
        assert_ok(cubatch_describe_results(gpu, given, job, layouts, &count));
        assert_int_equal(count, 2);
        assert_int_equal(layouts[0].width, 30);
        assert_int_equal((int)layouts[0].to_source[0], 2);
        assert_ok(cubatch_measure(gpu, given, job, &capacities[i]));
        assert_true(capacities[i].items > 0 && capacities[i].item_bytes >= photo->shape.size);
        assert_int_equal(capacities[i].item_bytes, capacities[0].item_bytes);
    }
    assert_contains(cubatch_pipeline_details(jobs[0].pipeline), "\"decodes\":true");
    cubatch_close(gpu);
    free(photo);
}

static void assert_questions_fail(cubatch *gpu, const struct cubatch_job *job, int status,
                                  const char *part)
{
    struct cubatch_layout layouts[CUBATCH_RESULTS_MAX];
    struct cubatch_capacity capacity;
    struct cubatch_shape shape;
    size_t count = 0;

    assert_fails(cubatch_describe(gpu, "decode", job, &shape), status, part);
    assert_fails(cubatch_describe_results(gpu, "decode", job, layouts, &count), status, part);
    assert_fails(cubatch_measure(gpu, "decode", job, &capacity), status, part);
}

TEST(a_question_about_no_picture_is_refused)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    struct photo *photo = new_photo(4, 4, 3);
    struct cubatch_job job = bytes_job("This is text, and no picture.", 29);
    struct cubatch_shape shape;

    assert_questions_fail(gpu, &job, CUBATCH_BAD_DATA, "not an image");
    assert_questions_fail(gpu, &(struct cubatch_job){0}, CUBATCH_BAD_DATA, "empty");
    job = bytes_job(NULL, 100);
    assert_questions_fail(gpu, &job, CUBATCH_BAD_REQUEST, "format, width and height");
    assert_ok(cubatch_buffer_alloc(gpu, 100, &job.input[0].buffer));
    assert_questions_fail(gpu, &job, CUBATCH_BAD_REQUEST, "resident buffer");
    job = (struct cubatch_job){.format = CUBATCH_NV12, .width = 4, .height = 4};
    assert_questions_fail(gpu, &job, CUBATCH_BAD_SHAPE, "gray or rgb");

    job = file_job(photo, NULL, 0);
    assert_fails(cubatch_describe(gpu, "decode,resise=4", &job, &shape), CUBATCH_BAD_PIPELINE,
                 "resise");
    /* A text that only mentions the word still takes plain bytes, and needs no loaded kernel. */
    assert_ok(cubatch_describe(gpu, "kernel=decode", &job, &shape));
    assert_int_equal(shape.size, photo->file_size);
    write_header(photo, 100000, 100000);
    assert_questions_fail(gpu, &job, CUBATCH_LIMIT, "image-pixels");
    job.extension = &(struct cubatch_extension){.stack = 1};
    assert_questions_fail(gpu, &job, CUBATCH_BAD_REQUEST, "stack");
    cubatch_close(gpu);
    free(photo);
}

static void assert_untouched(const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        assert_int_equal(bytes[i], GUARD);
}

TEST(files_of_any_size_share_a_call_and_bad_ones_fail_alone)
{
    enum {
        JOBS = 200
    };
    static uint8_t outputs[JOBS][PIXEL_BYTES_MAX];
    static struct cubatch_job jobs[JOBS];
    static struct cubatch_result results[JOBS];
    cubatch *gpu = connect_to(&fixture_daemon);
    struct photo *photos[JOBS];
    uint64_t seed = 1;

    memset(outputs, GUARD, sizeof outputs);
    for (unsigned i = 0; i < JOBS; i++) {
        const uint32_t width = 8 + (uint32_t)random_below(&seed, SIDE_MAX - 7);
        const uint32_t height = 8 + (uint32_t)random_below(&seed, SIDE_MAX - 7);

        photos[i] = new_photo(width, height, i % 3 ? 3 : 1);
        /* These are empty, cut in the header, and cut in the pixels. */
        if (i % 5 == 2)
            photos[i]->file_size = (uint64_t[]){0, 20, photos[i]->file_size - 40}[i % 3];
        jobs[i] = file_job(photos[i], outputs[i], sizeof outputs[i]);
    }
    assert_fails(cubatch_run_many(gpu, "decode", jobs, JOBS, results), CUBATCH_BAD_DATA, "job 2:");
    for (unsigned i = 0; i < JOBS; i++) {
        const size_t size = i % 5 == 2 ? 0 : photos[i]->shape.size;

        assert_int_equal(results[i].status, size ? CUBATCH_OK : CUBATCH_BAD_DATA);
        if (size) {
            assert_memory_equal(&results[i].shape, &photos[i]->shape, sizeof results[i].shape);
            assert_memory_equal(outputs[i], photos[i]->pixels, size);
        }
        assert_untouched(outputs[i] + size, sizeof outputs[i] - size);
        free(photos[i]);
    }
    cubatch_close(gpu);
}

TEST(an_output_that_is_too_small_is_told_the_size)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    struct photo *photo = new_photo(10, 7, 3);
    uint8_t output[209];
    const struct cubatch_job job = file_job(photo, output, sizeof output);

    memset(output, GUARD, sizeof output);
    assert_fails(cubatch_run(gpu, "decode", &job, NULL), CUBATCH_BAD_SHAPE, "210");
    assert_untouched(output, sizeof output);
    cubatch_close(gpu);
    free(photo);
}

TEST(layouts_give_the_sizes_of_several_results)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    struct photo *photo = new_photo(33, 9, 1);
    uint8_t rows[16][SIDE_MAX];
    struct cubatch_stats stats;
    struct cubatch_layout layouts[2];
    struct cubatch_result result;
    const struct cubatch_output outputs[] = {
        {.data = rows, .size = sizeof rows, .pitch = sizeof rows[0]},
        {.data = &stats, .size = sizeof stats}};
    const struct cubatch_extension extension = {.parameters = &(struct cubatch_parameter){"f", "v"},
                                                .parameter_count = 1,
                                                .outputs = outputs,
                                                .output_count = 2,
                                                .layouts = layouts,
                                                .layout_count = 2};
    struct cubatch_job job = file_job(photo, NULL, 0);

    assert_ok(cubatch_run(gpu, "decode,stats", &job, &result));
    assert_stats_of(&result, photo->pixels, photo->shape.size);
    memset(rows, GUARD, sizeof rows);
    job.extension = &extension;
    assert_ok(cubatch_run(gpu, "decode[p];[p]flip={f}[flipped];[p]stats[levels]", &job, NULL));
    assert_true(layouts[0].width == 33 && layouts[0].height == 9);
    assert_memory_equal(&stats, &result.record.stats, sizeof stats);
    for (size_t y = 0; y < COUNT(rows); y++) {
        const size_t written = y < 9 ? 33 : 0;

        if (written)
            assert_memory_equal(rows[y], photo->pixels + (8 - y) * 33, 33);
        assert_untouched(rows[y] + written, sizeof rows[y] - written);
    }
    cubatch_close(gpu);
    free(photo);
}

TEST(a_submitted_file_is_decoded_into_a_buffer)
{
    cubatch *gpu = connect_to(&fixture_daemon);
    struct photo *photo = new_photo(21, 40, 3);
    struct cubatch_job job = file_job(photo, NULL, PIXEL_BYTES_MAX);
    struct cubatch_result result;
    uint8_t pixels[21 * 40 * 3];
    size_t count = 0;

    job.pipeline = open_pipeline(gpu, "decode");
    job.input[0].data = memcpy(new_region(gpu, photo->file_size), photo->file, photo->file_size);
    assert_ok(cubatch_buffer_alloc(gpu, job.output.size, &job.output.buffer));
    assert_ok(cubatch_submit(gpu, &job, 1, NULL, -1));
    assert_ok(cubatch_reap(gpu, &result, 1, &count, -1));
    assert_int_equal(result.status, CUBATCH_OK);
    assert_memory_equal(&result.shape, &photo->shape, sizeof result.shape);
    assert_ok(cubatch_buffer_download(gpu, job.output.buffer, 0, pixels, sizeof pixels));
    assert_memory_equal(pixels, photo->pixels, sizeof pixels);
    cubatch_close(gpu);
    free(photo);
}

FIXTURE_MAIN(cmocka_unit_test(a_header_gives_the_shape_with_no_daemon),
             cmocka_unit_test(a_file_is_described_as_its_picture_is),
             cmocka_unit_test(a_question_about_no_picture_is_refused),
             cmocka_unit_test(files_of_any_size_share_a_call_and_bad_ones_fail_alone),
             cmocka_unit_test(an_output_that_is_too_small_is_told_the_size),
             cmocka_unit_test(layouts_give_the_sizes_of_several_results),
             cmocka_unit_test(a_submitted_file_is_decoded_into_a_buffer))
