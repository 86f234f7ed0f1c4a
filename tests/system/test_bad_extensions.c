/* Each mistake in a job's extension fails that job alone, with its cause. */
#include "tests/support/trial.h"

/* A good job with two results, in parts that a test can spoil. */
struct sample {
    struct cubatch_parameter parameters[4];
    struct cubatch_output outputs[3];
    struct cubatch_layout layouts[2];
    struct cubatch_extension extension;
    struct cubatch_job job;
};

#define SAMPLE_BYTES 1024U

static void samples_init(struct sample *sample, size_t count, cubatch_pipeline *pipeline,
                         uint8_t *memory)
{
    for (; count--; sample++, memory += SAMPLE_BYTES) {
        *sample = (struct sample){
            .parameters = {{"box", "4x4+0+0"}, {"box", "4x4+4+4"}},
            .outputs = {{.data = memory + 256, .size = 32}, {.data = memory + 512, .size = 80}},
            .extension = {.parameters = sample->parameters,
                          .parameter_count = 1,
                          .parameter_sets = 2,
                          .stack = 2,
                          .outputs = sample->outputs,
                          .output_count = 2,
                          .layouts = sample->layouts,
                          .layout_count = 2},
            .job = {.pipeline = pipeline,
                    .format = CUBATCH_GRAY,
                    .width = 8,
                    .height = 8,
                    .input = {{.data = memory, .size = 128}},
                    .extension = &sample->extension}};
        memset(memory, 0, SAMPLE_BYTES);
        memset(memory, 7, 128);
    }
}

/* The bad job is the second of three. Its memory starts at `memory + SAMPLE_BYTES`. */
static void check_refusal(cubatch *gpu, const struct sample *samples, const uint8_t *memory,
                          bool submits, int status, const char *part)
{
    const struct cubatch_job jobs[] = {samples[0].job, samples[1].job, samples[2].job};
    struct cubatch_result results[3];

    assert_fails(cubatch_run_many(gpu, NULL, jobs, 3, results), status, part);
    assert_true(!results[0].status && results[1].status && !results[2].status);
    assert_int_equal(reference_stats(memory + 256, 32).sum, 7 * 32);
    assert_int_equal(reference_stats(memory + SAMPLE_BYTES + 128, SAMPLE_BYTES - 128).sum, 0);
    assert_true(samples[1].layouts[0].size == 0 && samples[2].layouts[0].size == 16);
    if (!submits)
        return;

    /* Either the library refuses the job, or the daemon does. */
    const int refusal = cubatch_submit(gpu, &jobs[1], 1, NULL, 0);
    results[0] = refusal ? (struct cubatch_result){.status = refusal} : reap_one(gpu);
    assert_int_equal(results[0].status, status);
    assert_contains(refusal ? cubatch_last_error() : results[0].message, part);
    assert_int_equal(samples[1].layouts[0].size, 0);
}

static void check_refusals(cubatch *gpu, uint8_t *memory, bool submits)
{
    static char long_text[PARAMETER_TEXT_MAX + 1];
    cubatch_pipeline *pipeline = open_pipeline(gpu, "crop={box}[cut];stats[all]");
    struct sample samples[3];
    struct sample *bad = &samples[1];

    memset(long_text, '1', PARAMETER_TEXT_MAX);
#define assert_refused(change, status, part)                                                       \
    (samples_init(samples, 3, pipeline, memory), change,                                           \
     check_refusal(gpu, samples, memory, submits, CUBATCH_##status, part))
    assert_refused(bad->extension.reserved[7] = 1, BAD_REQUEST, "reserved");
    assert_refused(bad->extension.reserved_flags = 1, BAD_REQUEST, "reserved");
    assert_refused(bad->job.reserved[1] = 1, BAD_REQUEST, "reserved");
    assert_refused(bad->extension.parameters = NULL, BAD_REQUEST, "parameters are NULL");
    assert_refused(bad->extension.outputs = NULL, BAD_REQUEST, "outputs are NULL");
    assert_refused(bad->extension.layouts = NULL, BAD_REQUEST, "layouts are NULL");
    assert_refused(bad->extension.rank = 1, BAD_REQUEST, "dimensions are NULL");
    assert_refused(bad->parameters[1].value = NULL, BAD_REQUEST,
                   "item 1: the value of parameter 0");
    assert_refused(bad->parameters[0].name = NULL, BAD_REQUEST, "the name of parameter 0 is NULL");
    assert_refused(bad->extension.parameter_count = 0, BAD_ARGUMENT, "{box} is missing");
    assert_refused(bad->parameters[1].name = "bx", BAD_ARGUMENT,
                   "item 1: unknown parameter \"bx\"");
    assert_refused(bad->parameters[0].value = "wide", BAD_ARGUMENT, "parameter {box}");
    assert_refused(bad->parameters[0].value = "4x4\nbox=1x1", BAD_ARGUMENT, "line break");
    assert_refused(bad->parameters[0].value = long_text, LIMIT, "longer than 4095");
    assert_refused((bad->extension.parameter_sets = 1, bad->extension.parameter_count = 2),
                   BAD_ARGUMENT, "given twice");
    assert_refused(bad->parameters[1].value = "4x4+5+0", BAD_SHAPE, "item 1");
    assert_refused(bad->parameters[1].value = "4x3+0+0", BAD_SHAPE, "must be alike");
    assert_refused(bad->extension.parameter_sets = 3, BAD_ARGUMENT, "3 sets of parameters for 2");
    assert_refused(bad->extension.stack = bad->extension.parameter_sets = 4097, LIMIT, "4096");
    assert_refused(bad->extension.stack = UINT32_MAX, LIMIT, "split it");
    assert_refused(bad->job.input[0].size = 127, BAD_SHAPE, "too short for 2 items");
    assert_refused(bad->job.input[0].size = 129, BAD_SHAPE, "2 items take 128");
    assert_refused(bad->job.flags = CUBATCH_MORE_FOLLOWS, BAD_REQUEST, "not pieces");
    assert_refused(bad->job.flags = CUBATCH_COPY, BAD_REQUEST, "a copy has no extension");
    assert_refused(bad->extension.type = CUBATCH_TYPE_F32, BAD_SHAPE, "must be CUBATCH_ARRAY");
    assert_refused((bad->job.format = CUBATCH_ARRAY, bad->extension.type = 256), BAD_SHAPE,
                   "no element type 256");
    assert_refused((bad->job.format = CUBATCH_ARRAY, bad->extension.rank = 9,
                    bad->extension.dimensions = (uint64_t[9]){0}),
                   LIMIT, "9 dimensions");
    assert_refused(bad->job.format = CUBATCH_ARRAY, BAD_SHAPE, "no width or height");
    assert_refused(bad->extension.output_count = 1, BAD_SHAPE, "2 results, and the job has 1");
    assert_refused(bad->extension.output_count = UINT32_MAX, BAD_SHAPE, "one for each");
    assert_refused(bad->extension.output_count = 0, BAD_SHAPE, "one for each");
    assert_refused(bad->job.output = bad->outputs[0], BAD_REQUEST, "only one");
    assert_refused(bad->outputs[1].size = 79, BAD_SHAPE, "for [all], the output is too short");
    assert_refused(bad->outputs[0].pitch = 3, BAD_SHAPE, "less than a row");
    assert_refused(bad->outputs[1].data = NULL, BAD_REQUEST, "NULL");
    assert_refused(bad->outputs[1].size = UINT64_MAX, BAD_RANGE, "");
    assert_refused(bad->outputs[1].data = memory + SAMPLE_BYTES + 287, OVERLAP, "another output");
    assert_refused(bad->outputs[1].data = memory + SAMPLE_BYTES + 127, OVERLAP, "the input");
    assert_refused(bad->extension.layout_count = 1, BAD_REQUEST, "room for that many layouts");
}

TEST(a_bad_extension_fails_its_job_alone)
{
    static struct cubatch_parameter parameters[PARAMETER_SETS_MAX];
    static char spaces[400];
    struct client client = client_join(&fixture_daemon);
    struct sample sample;

    check_refusals(client.gpu, client.region, true);
    check_refusals(client.gpu, client.ordinary, false);
    samples_init(&sample, 1, open_pipeline(client.gpu, "crop={box}[cut];stats[all]"),
                 client.region);
    sample.outputs[1].data = client.ordinary;
    assert_fails(cubatch_submit(client.gpu, &sample.job, 1, NULL, 0), CUBATCH_BAD_RANGE,
                 "outputs is in none of this connection's regions");
    memset(spaces, ' ', sizeof spaces - 1);
    for (size_t i = 0; i < COUNT(parameters); i++)
        parameters[i] = (struct cubatch_parameter){"box", spaces};
    sample.extension.parameters = parameters;
    sample.extension.stack = sample.extension.parameter_sets = PARAMETER_SETS_MAX;
    assert_fails(cubatch_run(client.gpu, NULL, &sample.job, NULL), CUBATCH_LIMIT, "1024 KiB");
    sample.job = bytes_job(NULL, 7);
    sample.job.extension = &(struct cubatch_extension){.stack = 2};
    assert_fails(cubatch_describe(client.gpu, "stats", &sample.job, &(struct cubatch_shape){0}),
                 CUBATCH_BAD_SHAPE, "7 bytes, which is not 2 items");
    client_leave(&client);
}

FIXTURE_MAIN(cmocka_unit_test(a_bad_extension_fails_its_job_alone))
