/* Records of typed arrays, and how a client reads their fields by name. */
#include "tests/support/fixture.h"

#include <math.h>

static struct cubatch_number field_of(const char *step, const void *record, const char *field,
                                      uint32_t index)
{
    struct cubatch_number number;

    assert_ok(cubatch_record_read(step, record, field, index, &number));
    return number;
}

static void assert_record_json(const char *step, const void *record, const char *expected)
{
    char *json = NULL;

    assert_ok(cubatch_record_json(step, record, &json));
    assert_string_equal(json, expected);
    free(json);
}

TEST(arrays_have_types_and_dimensions)
{
    const int32_t integers[2][3] = {{1000, -5, 70000}, {1, 2, 4}};
    const uint64_t large[] = {UINT64_MAX - 1, 1};
    const float floats[2][3] = {{1, 2, 3}, {4, 5, 6}};
    cubatch *gpu = connect_to(&fixture_daemon);
    struct cubatch_extension extension = {
        .stack = 2, .type = CUBATCH_TYPE_I32, .rank = 1, .dimensions = (uint64_t[]){3}};
    uint64_t records[2][6];
    struct cubatch_job job = {.format = CUBATCH_ARRAY,
                              .input = {{.data = integers, .size = sizeof integers}},
                              .output = {.data = records, .size = sizeof records},
                              .extension = &extension};
    struct cubatch_result result;
    struct cubatch_layout layout;

    assert_ok(cubatch_run(gpu, "summary", &job, &result));
    assert_int_equal(result.shape.format, CUBATCH_RECORD);
    assert_record_json("summary", &result.record,
                       "{\"count\":3,\"min\":-5,\"max\":70000,\"sum\":70995,\"mean\":23665}");
    assert_int_equal(field_of("summary", records[0], "min", 0).type, CUBATCH_NUMBER_SIGNED);
    assert_true(field_of("summary", records[0], "min", 0).as_signed == -5);
    assert_true(field_of("summary", records[1], "mean", 0).value == 7.0 / 3);

    extension = (struct cubatch_extension){
        .type = CUBATCH_TYPE_U64, .rank = 8, .dimensions = (uint64_t[]){1, 1, 1, 2, 1, 1, 1, 1}};
    job.input[0] = (struct cubatch_input){.data = large, .size = sizeof large};
    assert_ok(cubatch_run(gpu, "summary", &job, &result));
    assert_int_equal(field_of("summary", &result.record, "sum", 0).as_unsigned, UINT64_MAX);

    extension = (struct cubatch_extension){.rank = 2, .dimensions = (uint64_t[]){0, 5}};
    job.input[0].size = 0;
    assert_ok(cubatch_run(gpu, "summary", &job, &result));
    assert_int_equal(field_of("summary", &result.record, "max", 0).type, CUBATCH_NUMBER_NONE);
    assert_true(isnan(field_of("summary", &result.record, "mean", 0).value));

    extension = (struct cubatch_extension){.type = CUBATCH_TYPE_F32,
                                           .rank = 2,
                                           .dimensions = (uint64_t[]){2, 3},
                                           .layouts = &layout,
                                           .layout_count = 1};
    job.input[0] = (struct cubatch_input){.data = floats, .size = sizeof floats};
    assert_ok(cubatch_run(gpu, "scale=2", &job, NULL));
    assert_memory_equal(records, ((float[]){2, 4, 6, 8, 10, 12}), sizeof floats);
    assert_memory_equal(&layout,
                        (&(struct cubatch_layout){.size = 24,
                                                  .format = CUBATCH_ARRAY,
                                                  .type = CUBATCH_TYPE_F32,
                                                  .rank = 2,
                                                  .dimensions = {2, 3}}),
                        sizeof layout);
    cubatch_close(gpu);
}

TEST(rows_are_read_by_column)
{
    const float scores[] = {0.25F, 0.5F, -1};
    uint64_t record[1 + 2 * 100];
    const struct cubatch_job job = {.format = CUBATCH_F32,
                                    .input = {{.data = scores, .size = sizeof scores}},
                                    .output = {.data = record, .size = sizeof record}};
    cubatch *gpu = connect_to(&fixture_daemon);
    struct cubatch_number number;

    memset(record, 0xFF, sizeof record);
    assert_ok(cubatch_run(gpu, "top=2", &job, NULL));
    assert_int_equal(record[COUNT(record) - 1], 0);
    assert_int_equal(field_of("top", record, "top", 0).as_unsigned, 2);
    assert_int_equal(field_of("top", record, "top.index", 0).as_unsigned, 1);
    assert_true(field_of("top", record, "top.score", 1).value == 0.25);
    assert_record_json("top", record,
                       "{\"top\":[{\"index\":1,\"score\":0.5},{\"index\":0,\"score\":0.25}]}");
    assert_fails(cubatch_record_read("top", record, "top.score", 2, &number), CUBATCH_BAD_RANGE,
                 "has 2 rows");
    assert_fails(cubatch_record_read("top", record, "top", 1, &number), CUBATCH_BAD_RANGE,
                 "top.index");
    assert_fails(cubatch_record_read("top", record, "top.scor", 0, &number), CUBATCH_BAD_REQUEST,
                 "no field");
    assert_fails(cubatch_record_read("sum", record, "sum.sum", 0, &number), CUBATCH_BAD_REQUEST,
                 "no field");
    /* A wrong count never leads past the record. */
    record[0] = UINT64_MAX;
    assert_fails(cubatch_record_read("top", record, "top.score", 100, &number), CUBATCH_BAD_RANGE,
                 "has 100 rows");
    cubatch_close(gpu);
}

TEST(records_are_read_by_name)
{
    const struct cubatch_stats stats = {.count = 3, .min = 1, .max = 9, .sum = 12, .runs = 2};
    uint64_t bins[256] = {[255] = 77};
    struct cubatch_number number;
    char *json = NULL;

    assert_int_equal(field_of("STATS", &stats, "runs", 0).as_unsigned, 2);
    assert_int_equal(field_of("histogram", bins, "bins", 255).as_unsigned, 77);
    assert_true(field_of("sum", &(struct cubatch_sum){2, -0.5}, "sum", 0).value == -0.5);
    assert_record_json("stats", bins,
                       "{\"count\":0,\"min\":null,\"max\":null,\"sum\":0,\"runs\":0}");
    assert_fails(cubatch_record_read("histogram", bins, "bins", 256, &number), CUBATCH_BAD_RANGE,
                 "no index 256");
    assert_fails(cubatch_record_read("stats", bins, "mean", 0, &number), CUBATCH_BAD_REQUEST,
                 "no field \"mean\"");
    assert_fails(cubatch_record_read("stats", NULL, "sum", 0, &number), CUBATCH_BAD_REQUEST,
                 "NULL");
    assert_fails(cubatch_record_json("blur", bins, &json), CUBATCH_BAD_REQUEST, "not a record");
    assert_fails(cubatch_record_json("walk", bins, &json), CUBATCH_BAD_REQUEST, "no step \"walk\"");
    memset(bins, 9, sizeof bins);
    assert_fails(cubatch_record_read("summary", bins, "min", 0, &number), CUBATCH_BAD_REQUEST,
                 "not a record of summary");
}

TEST(every_record_covers_all_the_pieces_so_far)
{
    static int16_t values[300000];
    const uint64_t ends[] = {1, 1, 1000, 170001, COUNT(values)};
    cubatch *gpu = connect_to(&fixture_daemon);
    cubatch_pipeline *pipeline = open_pipeline(gpu, "histogram[h];summary[v];stats[s]");
    uint64_t seed = 6;

    random_fill_runs(&seed, (uint8_t *)values, sizeof values);
    for (uint64_t piece = 0, start = 0; piece < COUNT(ends); start = ends[piece++]) {
        const uint64_t length = ends[piece] - start;
        uint64_t bins[2][256] = {0};
        uint64_t summary[6];
        struct cubatch_stats stats;
        const struct cubatch_output outputs[] = {{.data = bins[0], .size = sizeof bins[0]},
                                                 {.data = summary, .size = sizeof summary},
                                                 {.data = &stats, .size = sizeof stats}};
        const struct cubatch_extension extension = {.type = CUBATCH_TYPE_I16,
                                                    .rank = 1,
                                                    .dimensions = &length,
                                                    .outputs = outputs,
                                                    .output_count = 3};
        const struct cubatch_job job = {
            .pipeline = pipeline,
            .format = CUBATCH_ARRAY,
            .flags = (piece ? CUBATCH_CONTINUES : 0) |
                     (piece + 1 < COUNT(ends) ? CUBATCH_MORE_FOLLOWS : 0),
            .input = {{.data = values + start, .size = length * sizeof *values}},
            .extension = &extension};
        const struct cubatch_stats expected =
            reference_stats((uint8_t *)values, ends[piece] * sizeof *values);
        int64_t sum = 0;

        assert_ok(cubatch_run(gpu, NULL, &job, NULL));
        for (uint64_t i = 0; i < ends[piece]; i++) {
            sum += values[i];
            bins[1][(uint16_t)values[i] >> 8]++;
            bins[1][values[i] & 0xFF]++;
        }
        assert_memory_equal(bins[0], bins[1], sizeof bins[0]);
        assert_memory_equal(&stats, &expected, sizeof stats);
        assert_int_equal(field_of("summary", summary, "count", 0).as_unsigned, ends[piece]);
        assert_true(field_of("summary", summary, "sum", 0).as_signed == sum);
    }
    cubatch_close(gpu);
}

FIXTURE_MAIN(cmocka_unit_test(arrays_have_types_and_dimensions),
             cmocka_unit_test(rows_are_read_by_column), cmocka_unit_test(records_are_read_by_name),
             cmocka_unit_test(every_record_covers_all_the_pieces_so_far))
