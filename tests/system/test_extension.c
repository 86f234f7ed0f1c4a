/* Jobs with an extension: branches, stacks, parameters, typed arrays and layouts. Results are
 * checked against the reference, which runs one chain on one item, a step at a time and with no
 * plan. */
#include "kernels/steps/step.h"
#include "tests/support/stage.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define POISON 0xA5
#define TEXT_BYTES 1024U
#define VALUE_BYTES 48U
#define TRIAL_RESULTS_MAX 8U
#define ARENA_BYTES (24 * MIB)
#define PATIENCE_MS 60000

#define append(text, ...)                                                                          \
    (void)snprintf((text) + strlen(text), TEXT_BYTES - strlen(text), __VA_ARGS__)

/* Where a job's memory is, and which call runs it. */
enum route {
    ROUTE_SUBMIT,
    ROUTE_REGION,
    ROUTE_ORDINARY,
    ROUTE_BUFFER,
    ROUTES
};

/* A job, with the separate chain that gives each of its results. */
struct trial {
    char text[TEXT_BYTES];
    struct shape in;
    uint32_t stack;
    unsigned result_count;
    char chains[TRIAL_RESULTS_MAX][TEXT_BYTES];
    /* Unless this is NULL, it has each item's value for {p}, which a chain may have once. */
    char (*values)[VALUE_BYTES];
    bool is_padded;
};

/* A connection, and memory for every route. */
struct client {
    cubatch *gpu;
    uint8_t *region;
    uint8_t *ordinary;
    cubatch_buffer buffer;
    void (*interfere)(void); /* Unless this is NULL, it is called after each submission. */
};

/* A trial's job in memory, with what that memory must hold afterwards. */
struct arena {
    uint8_t *memory;
    uint8_t *expected;
    uint64_t used;
    struct cubatch_job job;
    struct cubatch_extension extension;
    struct cubatch_output outputs[TRIAL_RESULTS_MAX];
    struct shape shapes[TRIAL_RESULTS_MAX];
};

static struct client client_join(const struct test_daemon *daemon)
{
    cubatch *gpu = connect_to(daemon);

    return (struct client){gpu, new_region(gpu, ARENA_BYTES), required(malloc(ARENA_BYTES)), 0,
                           NULL};
}

static void client_leave(struct client *client)
{
    free(client->ordinary);
    cubatch_close(client->gpu);
}

static uint64_t items_of(const struct trial *trial)
{
    return max_u64(trial->stack, 1);
}

/* Returns the size of the record that a step makes, or 0. */
static uint64_t record_size(const char *step)
{
    return strcmp(step, "histogram") == 0                            ? 256 * sizeof(uint64_t)
           : strcmp(step, "summary") == 0                            ? 6 * sizeof(uint64_t)
           : strcmp(step, "stats") == 0 || strcmp(step, "bbox") == 0 ? 5 * sizeof(uint64_t)
                                                                     : 0;
}

/* The reference gives only partial records, so a record comes from a plain job of its step alone.
 */
static uint8_t *run_record_step(cubatch *gpu, const char *step, const uint8_t *bytes,
                                struct shape *shape)
{
    const uint64_t size = record_size(step);
    uint8_t *record = required(malloc(size));
    const struct cubatch_job job = image_job(shape, bytes, record, size);
    struct cubatch_result result;

    assert_ok(cubatch_run(gpu, step, &job, &result));
    if (result.shape.size == 0)
        memcpy(record, &result.record, size);
    *shape = shape_make_run((enum format)result.shape.format, size);
    return record;
}

/* Returns what a chain makes of one packed item, for free(). */
static uint8_t *run_chain(cubatch *gpu, const char *chain, const char *value, const uint8_t *bytes,
                          struct shape *shape, struct reference_memory *memory)
{
    const char *parameter = strstr(chain, "{p}");
    const struct shape in = *shape;
    char text[TEXT_BYTES] = "";

    if (parameter)
        append(text, "%.*s%s%s", (int)(parameter - chain), chain, value, parameter + strlen("{p}"));
    else
        append(text, "%s", chain);

    char *comma = strrchr(text, ',');
    if (!record_size(comma ? comma + 1 : text))
        return required(reference_run_next(text, &in, bytes, shape, memory));
    if (!comma)
        return run_record_step(gpu, text, bytes, shape);
    *comma = '\0';

    uint8_t *made = required(reference_run_next(text, &in, bytes, shape, memory));
    uint8_t *record = run_record_step(gpu, comma + 1, made, shape);
    free(made);
    return record;
}

/* Takes poisoned memory from the arena, after a gap, and returns its offset. */
static uint64_t take_room(struct arena *arena, uint64_t *seed, uint64_t size)
{
    const uint64_t start = arena->used;
    const uint64_t offset = start + random_below(seed, 40);

    arena->used = offset + size;
    assert_in_range(arena->used, 0, ARENA_BYTES);
    memset(arena->memory + start, POISON, arena->used - start);
    memset(arena->expected + start, POISON, arena->used - start);
    return offset;
}

static uint64_t random_pitch(const struct trial *trial, uint64_t *seed, struct plane plane)
{
    return plane.row_bytes + (trial->is_padded ? random_below(seed, 24) : 0);
}

/* Lays out the items with all of their planes in one span, or with a span for each plane. */
static void place_input(const struct trial *trial, struct arena *arena, uint64_t *seed,
                        uint8_t *packed)
{
    const struct format_info *info = &format_infos[trial->in.format];
    const bool separate = info->planes == 1 || random_below(seed, 2);
    uint64_t pitches[PLANES_MAX] = {0};
    uint64_t offsets[PLANES_MAX] = {0};
    uint64_t strides[PLANES_MAX] = {0};
    uint64_t whole = 0;

    for (unsigned i = 0; i < info->planes; i++) {
        const struct plane plane = shape_plane(&trial->in, i);
        const bool halved = info->planes == 3 && info->chroma_shift_x;

        pitches[i] = !trial->in.width ? plane.row_bytes
                     : separate || i == 0
                         ? random_pitch(trial, seed, plane)
                         : max_u64(halved ? (pitches[0] + 1) / 2 : pitches[0], plane.row_bytes);
        strides[i] = pitches[i] * plane.rows;
        offsets[i] = whole;
        whole += strides[i];
    }
    for (unsigned i = 0; i < info->planes; i++) {
        const uint64_t stride = separate ? strides[i] : whole;

        if (separate || i == 0) {
            offsets[i] = take_room(arena, seed, stride * items_of(trial));
            arena->job.input[i] = (struct cubatch_input){.data = arena->memory + offsets[i],
                                                         .size = stride * items_of(trial),
                                                         .pitch = trial->in.width ? pitches[i] : 0};
        } else {
            offsets[i] += offsets[0];
        }
        for (uint64_t item = 0; item < items_of(trial); item++) {
            const struct value from = value_packed(&trial->in, packed + item * trial->in.size);

            copy_rows(arena->memory + offsets[i] + item * stride, pitches[i], from.planes[i],
                      from.pitches[i], shape_plane(&trial->in, i));
        }
    }
    memcpy(arena->expected, arena->memory, arena->used);
}

static void place_output(cubatch *gpu, const struct trial *trial, unsigned result,
                         struct arena *arena, uint64_t *seed, const uint8_t *packed)
{
    struct cubatch_output *output = &arena->outputs[result];
    struct reference_memory memory = {0};
    uint64_t offset = 0;
    uint64_t pitch = 0;

    for (uint64_t item = 0; item < items_of(trial); item++) {
        struct shape shape = trial->in;
        uint8_t *made =
            run_chain(gpu, trial->chains[result], trial->values ? trial->values[item] : "",
                      packed + item * trial->in.size, &shape, &memory);
        const struct plane plane = shape_plane(&shape, 0);

        if (item == 0) {
            /* The output has some room to spare, which must not be written either. */
            pitch = random_pitch(trial, seed, plane);
            output->size = pitch * plane.rows * items_of(trial) + random_below(seed, 9);
            output->pitch = trial->is_padded ? pitch : 0;
            offset = take_room(arena, seed, output->size);
            output->data = arena->memory + offset;
            arena->shapes[result] = shape;
        }
        copy_rows(arena->expected + offset + item * pitch * plane.rows, pitch, made,
                  plane.row_bytes, plane);
        free(made);
    }
    reference_forget(&memory);
}

static void move_to_buffer(struct client *client, struct arena *arena, unsigned result_count)
{
    assert_ok(cubatch_buffer_alloc(client->gpu, arena->used + 1, &client->buffer));
    assert_ok(cubatch_buffer_upload(client->gpu, client->buffer, 0, arena->memory, arena->used));
    for (struct cubatch_input *in = arena->job.input; in < arena->job.input + 3 && in->data; in++)
        *in = (struct cubatch_input){NULL, in->size, in->pitch, client->buffer,
                                     (uint64_t)((const uint8_t *)in->data - arena->memory)};
    for (struct cubatch_output *out = arena->outputs; out < arena->outputs + result_count; out++)
        *out = (struct cubatch_output){NULL, out->size, out->pitch, client->buffer,
                                       (uint64_t)((uint8_t *)out->data - arena->memory)};
}

static struct cubatch_result run_arena(struct client *client, struct arena *arena, enum route route)
{
    struct cubatch_result result;

    if (route != ROUTE_SUBMIT) {
        assert_ok(cubatch_run(client->gpu, NULL, &arena->job, &result));
    } else {
        assert_ok(cubatch_submit(client->gpu, &arena->job, 1, NULL, 0));
        if (client->interfere)
            client->interfere();
        result = reap_one(client->gpu);
        assert_string_equal(result.message, "");
    }
    if (route == ROUTE_BUFFER) {
        assert_ok(
            cubatch_buffer_download(client->gpu, client->buffer, 0, arena->memory, arena->used));
        assert_ok(cubatch_buffer_free(client->gpu, client->buffer));
    }
    return result;
}

/* The job's layouts, those that are described, and the result's shape must all be the reference's.
 */
static void check_shapes(cubatch *gpu, const struct trial *trial, const struct arena *arena,
                         const struct cubatch_result *result)
{
    struct cubatch_layout described[CUBATCH_RESULTS_MAX];
    const struct shape *first = &arena->shapes[0];
    struct cubatch_shape shape;
    size_t count = 0;

    assert_ok(cubatch_describe_results(gpu, NULL, &arena->job, described, &count));
    assert_int_equal(count, trial->result_count);
    assert_memory_equal(described, arena->extension.layouts, count * sizeof *described);
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(described[i].size, arena->shapes[i].size);
        assert_int_equal(described[i].format, arena->shapes[i].format);
        assert_int_equal(described[i].width, arena->shapes[i].width);
        assert_int_equal(described[i].height, arena->shapes[i].height);
    }
    assert_ok(cubatch_describe(gpu, NULL, &arena->job, &shape));
    assert_memory_equal(&shape, &result->shape, sizeof shape);
    if (shape_family(first) == FAMILY_RECORD && first->format != FORMAT_HISTOGRAM)
        assert_memory_equal(&result->record,
                            arena->outputs[0].data ? arena->outputs[0].data
                                                   : arena->memory + arena->outputs[0].offset,
                            first->size);
    else
        assert_int_equal(shape.size, first->size);
}

static void check_trial(struct client *client, const struct trial *trial, enum route route,
                        uint64_t *seed)
{
    static uint8_t expected[ARENA_BYTES];
    const uint64_t sets = trial->values ? items_of(trial) : 0;
    struct cubatch_parameter *parameters = required(calloc(sets + 1, sizeof *parameters));
    uint8_t *packed = required(malloc(trial->in.size * items_of(trial) + 1));
    struct cubatch_layout layouts[TRIAL_RESULTS_MAX];
    struct arena arena = {.memory = route <= ROUTE_REGION ? client->region : client->ordinary,
                          .expected = expected,
                          .job = image_job(&trial->in, NULL, NULL, 0)};

    for (uint64_t item = 0; item < items_of(trial); item++)
        random_fill_runs(seed, packed + item * trial->in.size, trial->in.size);
    for (uint64_t item = 0; item < sets; item++)
        parameters[item] = (struct cubatch_parameter){"p", trial->values[item]};
    place_input(trial, &arena, seed, packed);
    for (unsigned i = 0; i < trial->result_count; i++)
        place_output(client->gpu, trial, i, &arena, seed, packed);
    if (route == ROUTE_BUFFER)
        move_to_buffer(client, &arena, trial->result_count);
    arena.extension = (struct cubatch_extension){.parameters = parameters,
                                                 .parameter_count = sets > 0,
                                                 .parameter_sets = (uint32_t)sets,
                                                 .stack = trial->stack,
                                                 .outputs = arena.outputs,
                                                 .output_count = trial->result_count,
                                                 .layouts = layouts,
                                                 .layout_count = trial->result_count};
    if (trial->stack && trial->result_count == 1 && random_below(seed, 2)) {
        arena.job.output = arena.outputs[0];
        arena.extension.output_count = 0;
    }
    arena.job.extension = &arena.extension;
    arena.job.pipeline = open_pipeline(client->gpu, trial->text);

    const struct cubatch_result result = run_arena(client, &arena, route);
    if (memcmp(arena.memory, expected, arena.used) != 0)
        fail_msg("%s is wrong on %u items of %s %ux%u, by route %d", trial->text, trial->stack,
                 format_infos[trial->in.format].name, trial->in.width, trial->in.height, route);
    check_shapes(client->gpu, trial, &arena, &result);
    cubatch_pipeline_close(arena.job.pipeline);
    free(packed);
    free(parameters);
}

/* Makes a trial whose chains all read the job's input. `chains` ends with NULL. */
static struct trial trial_of(struct shape in, uint32_t stack, const char *const *chains)
{
    struct trial trial = {.in = in, .stack = stack};

    for (; *chains; chains++, trial.result_count++) {
        append(trial.chains[trial.result_count], "%s", *chains);
        append(trial.text, "%s[r%u];", *chains, trial.result_count);
    }
    return trial;
}
#define TRIAL(in, stack, ...) trial_of(in, stack, (const char *const[]){__VA_ARGS__, NULL})

static void check_every_way(struct client *client, struct trial trial, uint64_t *seed)
{
    for (int way = 0; way < 2 * ROUTES; way++) {
        trial.is_padded = way % 2;
        check_trial(client, &trial, (enum route)(way / 2), seed);
    }
}

/* One chain of a random pipeline. */
struct branch {
    char text[TEXT_BYTES];
    char path[TEXT_BYTES]; /* all of its steps from the job's input on */
    struct shape shape;
    bool can_continue;
    bool is_read;
};

static void random_branch(uint64_t *seed, const struct shape *in, const uint8_t *item,
                          struct branch *branches, unsigned index)
{
    static const char *const records[] = {"stats", "histogram", "summary", "bbox"};
    struct branch *branch = &branches[index];
    struct branch *source = &branches[random_below(seed, index + 1)];

    *branch = (struct branch){.shape = *in};
    if (source->can_continue) {
        append(branch->text, "[c%u]", (unsigned)(source - branches));
        append(branch->path, "%s", source->path);
        branch->shape = source->shape;
        source->is_read = true;
    }
    branch->can_continue = true;
    for (unsigned step = 0, steps = 1 + random_below(seed, 3); step < steps && branch->can_continue;
         step++) {
        const bool is_record = random_below(seed, 4) == 0;
        char text[TEXT_BYTES] = "";

        if (is_record)
            append(text, "%s",
                   records[random_below(seed, 3 + (branch->shape.format == FORMAT_GRAY))]);
        else if (shape_family(&branch->shape) == FAMILY_PIXELS && random_below(seed, 8) == 0)
            append(text, "%s", random_below(seed, 2) ? "diff" : "background=0.3");
        else
            random_step(seed, &branch->shape, 60, text, sizeof text);
        append(branch->text, "%s%s", step ? "," : "", text);
        append(branch->path, "%s%s", *branch->path ? "," : "", text);
        if (!is_record)
            free(required(reference_run(branch->path, in, item, &branch->shape)));
        branch->can_continue = !is_record && shape_family(&branch->shape) == FAMILY_PIXELS;
    }
    append(branch->text, "[c%u]", index);
}

/* The text has the chains in any order, so some start from labels that come later. */
static struct trial random_trial(uint64_t *seed)
{
    const unsigned count = 1 + random_below(seed, 6);
    const unsigned first = random_below(seed, count);
    struct trial trial = {.in = random_image(seed, 90)};
    uint8_t *item = required(calloc(1, trial.in.size));
    struct branch branches[6];

    trial.stack = random_below(seed, 2) ? random_below(seed, 9) : 0;
    trial.is_padded = random_below(seed, 2);
    for (unsigned i = 0; i < count; i++)
        random_branch(seed, &trial.in, item, branches, i);
    for (unsigned i = 0; i < count; i++) {
        const struct branch *branch = &branches[(first + i) % count];

        append(trial.text, "%s%s", i ? ";\n" : "", branch->text);
        if (!branch->is_read)
            memcpy(trial.chains[trial.result_count++], branch->path, TEXT_BYTES);
    }
    free(item);
    return trial;
}

/* The steps take tens of times as long under a sanitizer. */
#ifdef CUBATCH_SANITIZED
#define BRANCH_ROUNDS 100
#else
#define BRANCH_ROUNDS 600
#endif

TEST(random_branches_equal_their_separate_chains)
{
    struct client client = client_join(&fixture_daemon);
    uint64_t seed = 1;

    for (int round = 0; round < BRANCH_ROUNDS; round++) {
        const struct trial trial = random_trial(&seed);

        check_trial(&client, &trial, (enum route)(round % ROUTES), &seed);
    }
    client_leave(&client);
}

TEST(stacks_equal_their_separate_items)
{
    struct client client = client_join(&fixture_daemon);
    const struct shape frame = shape_make(FORMAT_I420, 321, 243, 3);
    uint64_t seed = 2;

    check_every_way(&client, TRIAL(shape_make_run(FORMAT_BYTES, 4096), 64, "stats"), &seed);
    check_every_way(&client, TRIAL(shape_make_run(FORMAT_BYTES, 0), 3, "stats", "summary"), &seed);
    check_every_way(&client, TRIAL(shape_make_run(FORMAT_BYTES, 333), 1, "histogram"), &seed);
    check_every_way(&client, TRIAL(shape_make_run(FORMAT_BYTES, 300 * KIB + 1), 3, "stats"), &seed);
    check_every_way(&client, TRIAL(frame, 5, "convert=rgb,resize=64x48,tensor"), &seed);
    check_every_way(&client, TRIAL(frame, 4, "convert=gray,diff,threshold=9,bbox", "stats"), &seed);
    check_every_way(&client, TRIAL(shape_make(FORMAT_NV12, 19, 19, 3), 40, "convert=bgr"), &seed);
    client_leave(&client);
}

/* A batch has at most 4,096 items, and moves at most 8 MiB. */
TEST(a_stack_may_be_larger_than_a_batch)
{
    struct client client = client_join(&fixture_daemon);
    const struct trial trials[] = {
        TRIAL(shape_make(FORMAT_GRAY, 3, 2, 1), 9000, "flip=h"),
        TRIAL(shape_make_run(FORMAT_BYTES, 7), 4500, "stats"),
        TRIAL(shape_make(FORMAT_GRAY, 640, 480, 1), 30, "flip=v", "histogram")};
    uint64_t seed = 3;

    for (size_t i = 0; i < COUNT(trials); i++)
        check_trial(&client, &trials[i], ROUTE_SUBMIT, &seed);
    client_leave(&client);
}

TEST(a_stack_may_be_larger_than_the_device)
{
    stage_start("--device-memory 2M");

    struct client client = client_join(&stage);
    struct trial trials[] = {
        TRIAL(shape_make(FORMAT_I420, 400, 300, 3), 20, "convert=rgb,flip=h", "convert=gray,stats"),
        TRIAL(shape_make(FORMAT_GRAY, 400, 300, 1), 30, "blur=3,threshold=99"),
        /* Even one of these items does not fit, so each goes in pieces. */
        TRIAL(shape_make_run(FORMAT_BYTES, 5 * MIB + 3), 3, "stats", "histogram", "summary")};
    uint64_t seed = 4;

    for (size_t i = 0; i < COUNT(trials); i++) {
        check_trial(&client, &trials[i], ROUTE_SUBMIT, &seed);
        trials[i].is_padded = true;
        check_trial(&client, &trials[i], ROUTE_ORDINARY, &seed);
    }
    assert_true(test_daemon_number(&stage, "jobs", "streamed") > 0);
    assert_in_range(test_daemon_number(&stage, "memory", "peak"), 1, 2 * MIB);
    client_leave(&client);
}

static void random_boxes(uint64_t *seed, char (*values)[VALUE_BYTES], size_t count, uint32_t side)
{
    for (size_t i = 0; i < count; i++) {
        const uint32_t x = random_below(seed, side);
        const uint32_t y = random_below(seed, side);
        const uint32_t width = 1 + random_below(seed, side - x);

        (void)snprintf(values[i], sizeof values[i], "%ux%u+%u+%u", width,
                       1 + random_below(seed, side - y), x, y);
    }
}

TEST(each_item_may_have_its_own_parameters)
{
    static char values[PARAMETER_SETS_MAX][VALUE_BYTES];
    struct client client = client_join(&fixture_daemon);
    uint64_t seed = 5;
    struct trial trials[] = {
        TRIAL(shape_make(FORMAT_RGB, 50, 50, 3), 0, "crop={p},tensor"),
        TRIAL(shape_make(FORMAT_RGB, 200, 200, 3), 9, "crop={p},resize=24x24,tensor",
              "crop={p},stats"),
        TRIAL(shape_make(FORMAT_NV12, 50, 50, 3), 7, "convert=gray,crop={p},resize=9x9,diff"),
        TRIAL(shape_make(FORMAT_GRAY, 50, 50, 1), PARAMETER_SETS_MAX, "crop={p},resize=4x4")};

    random_boxes(&seed, values, COUNT(values), 50);
    for (size_t i = 0; i < COUNT(trials); i++) {
        trials[i].values = values;
        if (trials[i].stack < PARAMETER_SETS_MAX)
            check_every_way(&client, trials[i], &seed);
    }
    check_trial(&client, &trials[3], ROUTE_SUBMIT, &seed);
    check_trial(&client, &trials[3], ROUTE_ORDINARY, &seed);
    client_leave(&client);
}

TEST(a_stack_has_a_second_input_for_each_item)
{
    enum {
        ITEMS = 5,
        LENGTH = 70001
    };
    static float ordinary[3][ITEMS][LENGTH];
    cubatch *gpu = connect_to(&fixture_daemon);
    float(*memories[])[ITEMS][LENGTH] = {ordinary, (void *)new_region(gpu, sizeof ordinary)};

    for (size_t way = 0; way < COUNT(memories); way++) {
        float(*floats)[ITEMS][LENGTH] = memories[way];
        struct cubatch_sum sums[ITEMS];
        const struct cubatch_output outputs[] = {{.data = floats[2], .size = sizeof floats[2]},
                                                 {.data = sums, .size = sizeof sums}};
        const struct cubatch_parameter factor = {"factor", "3"};
        const struct cubatch_extension extension = {.parameters = &factor,
                                                    .parameter_count = 1,
                                                    .stack = ITEMS,
                                                    .outputs = outputs,
                                                    .output_count = 2};
        const struct cubatch_job job = {.format = CUBATCH_F32,
                                        .input = {{.data = floats[0], .size = sizeof floats[0]}},
                                        .second = {.data = floats[1], .size = sizeof floats[1]},
                                        .extension = &extension};

        for (int i = 0; i < ITEMS * LENGTH; i++) {
            floats[0][i / LENGTH][i % LENGTH] = (float)(i % 1009);
            floats[1][i / LENGTH][i % LENGTH] = (float)(i % 13 - 6);
        }
        assert_ok(cubatch_run(gpu, "mul[m];[m]scale={factor}[scaled];[m]sum[dot]", &job, NULL));
        for (int item = 0; item < ITEMS; item++) {
            double dot = 0;

            for (int i = 0; i < LENGTH; i++) {
                dot += floats[0][item][i] * floats[1][item][i];
                assert_true(floats[2][item][i] == 3 * floats[0][item][i] * floats[1][item][i]);
            }
            assert_true(sums[item].count == LENGTH && sums[item].sum == dot);
        }
    }
    cubatch_close(gpu);
}

TEST(state_goes_on_from_one_stack_to_the_next)
{
    const uint8_t frames[] = {10, 13, 20, 50, 45, 200};
    const uint8_t expected[] = {0, 3, 7, 30, 0, 155};
    const uint32_t stacks[] = {3, 0, 2};
    cubatch *gpu = connect_to(&fixture_daemon);
    const struct shape dot = shape_make(FORMAT_GRAY, 1, 1, 1);
    uint8_t made[COUNT(frames)] = {0};

    for (size_t i = 0, at = 0; i < COUNT(stacks); at += max_u64(stacks[i++], 1)) {
        struct cubatch_job job = image_job(&dot, frames + at, made + at, max_u64(stacks[i], 1));

        job.input[0].size = job.output.size;
        job.flags = i == 2 ? CUBATCH_FIRST_FRAME : 0;
        job.extension = &(struct cubatch_extension){.stack = stacks[i]};
        assert_ok(cubatch_run(gpu, "diff", &job, NULL));
    }
    assert_memory_equal(made, expected, sizeof expected);
    cubatch_close(gpu);
}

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

TEST(layouts_lead_back_to_the_source)
{
    static const double expected[][6] = {
        {2, 0, 10, 0, 2, 20}, {-2, 0, 50, 0, 2, 20}, {1, 0, 5, 0, 1, -5}, {-1, 0, 25, 0, 1, -5}};
    const struct cubatch_parameter parameters[] = {{"box", "40x40+10+20"}, {"box", "5/0/20/10"}};
    const struct shape in = shape_make(FORMAT_GRAY, 64, 64, 1);
    cubatch *gpu = connect_to(&fixture_daemon);
    uint8_t *memory = new_region(gpu, 64 * KIB);
    const struct cubatch_output outputs[] = {{.data = memory + 16 * KIB, .size = 8 * KIB},
                                             {.data = memory + 32 * KIB, .size = 8 * KIB}};
    struct cubatch_layout layouts[6];
    struct cubatch_extension extension = {.parameters = parameters,
                                          .parameter_count = 1,
                                          .parameter_sets = 2,
                                          .stack = 2,
                                          .outputs = outputs,
                                          .output_count = 2,
                                          .layouts = layouts};
    struct cubatch_job job = image_job(&in, memory, NULL, 0);

    job.input[0].size *= 2;
    job.extension = &extension;
    job.pipeline = open_pipeline(
        gpu, "crop={box},letterbox=20x20[cut];[cut]tensor=f16[input];[cut]flip=h[mirror]");
    for (unsigned way = 0; way < 4; way++) {
        const size_t written = way / 2 ? 4 : 2;

        memset(layouts, POISON, sizeof layouts);
        extension.layout_count = way / 2 ? 6 : 3;
        assert_ok(way % 2 ? cubatch_submit(gpu, &job, 1, NULL, 0) || reap_one(gpu).status
                          : cubatch_run(gpu, NULL, &job, NULL));
        for (size_t i = 0; i < written * 6; i++)
            assert_true(layouts[i / 6].to_source[i % 6] == expected[i / 6][i % 6]);
        assert_int_equal(layouts[0].type, CUBATCH_TYPE_F16);
        assert_memory_equal(layouts[0].dimensions, ((uint64_t[]){1, 20, 20, 0}), 32);
        assert_int_equal(reference_stats((uint8_t *)&layouts[written], sizeof *layouts).runs, 1);
    }
    cubatch_close(gpu);
}

TEST(details_and_capacity_know_the_extension)
{
    const struct shape in = shape_make(FORMAT_GRAY, 1000, 1000, 1);
    cubatch *gpu = connect_to(&fixture_daemon);
    struct cubatch_job job = image_job(&in, NULL, NULL, 0);
    struct cubatch_capacity given;
    struct cubatch_capacity fixed;

    assert_string_equal(
        cubatch_pipeline_details(open_pipeline(gpu, "resize={size}[small];sum[total]")),
        "{\"record\":true,\"output\":true,\"stateful\":false,\"inputs\":1,\"results\":["
        "{\"name\":\"small\",\"step\":\"resize\"},{\"name\":\"total\",\"step\":\"sum\",\"size\":16,"
        "\"fields\":[{\"name\":\"count\",\"type\":\"u64\",\"offset\":0},"
        "{\"name\":\"sum\",\"type\":\"f64\",\"offset\":8}]}],"
        "\"params\":[{\"name\":\"size\",\"shapes_results\":true}],"
        "\"first_steps\":[\"resize\",\"sum\"],\"kernels\":[],\"models\":[]}");
    assert_null(cubatch_pipeline_details(NULL));
    assert_ok(cubatch_measure(gpu, "resize=3000x3000", &job, &fixed));
    assert_fails(cubatch_measure(gpu, "resize={size}", &job, &given), CUBATCH_BAD_ARGUMENT,
                 "{size}");
    job.extension =
        &(struct cubatch_extension){.parameters = &(struct cubatch_parameter){"size", "3000"},
                                    .parameter_count = 1,
                                    .stack = 5};
    assert_ok(cubatch_measure(gpu, "resize={size}", &job, &given));
    assert_true(given.item_bytes == fixed.item_bytes && given.item_bytes >= 9000000);
    cubatch_close(gpu);
}

/* The worker is stopped while the jobs are submitted, so it finds them all at once. */
TEST(jobs_with_different_parameters_share_batches)
{
    enum {
        JOBS = 200
    };
    static char boxes[JOBS][VALUE_BYTES];
    const struct shape in = shape_make(FORMAT_GRAY, 40, 40, 1);
    struct client client = client_join(&fixture_daemon);
    cubatch_pipeline *pipeline = open_pipeline(client.gpu, "crop={p},resize=8x8");
    const pid_t worker = worker_of(&fixture_daemon);
    double batches = 0;
    uint64_t seed = 7;

    random_boxes(&seed, boxes, JOBS, in.width);
    random_fill(&seed, client.region, in.size);
    /* The first job goes alone, because the region for blocks cannot be made without the worker. */
    for (uint64_t i = 0; i < JOBS; i++) {
        struct cubatch_job job =
            image_job(&in, client.region, client.region + in.size + 64 * i, 64);

        job.pipeline = pipeline;
        job.extension = &(struct cubatch_extension){
            .parameters = &(struct cubatch_parameter){"p", boxes[i]}, .parameter_count = 1};
        assert_ok(cubatch_submit(client.gpu, &job, 1, NULL, 0));
        if (i == 0) {
            assert_ok(reap_one(client.gpu).status);
            batches = test_daemon_number(&fixture_daemon, "batches", "launched");
            assert_int_equal(kill(worker, SIGSTOP), 0);
        }
    }
    assert_int_equal(kill(worker, SIGCONT), 0);
    for (uint64_t i = 1; i < JOBS; i++)
        assert_ok(reap_one(client.gpu).status);
    assert_in_range(test_daemon_number(&fixture_daemon, "batches", "launched") - batches, 1,
                    JOBS / 10);
    for (uint64_t i = 0; i < JOBS; i++) {
        struct reference_memory memory = {0};
        struct shape shape = in;
        uint8_t *made =
            run_chain(client.gpu, "crop={p},resize=8x8", boxes[i], client.region, &shape, &memory);

        assert_memory_equal(client.region + in.size + 64 * i, made, 64);
        reference_forget(&memory);
        free(made);
    }
    client_leave(&client);
}

#define THREAD_JOBS 3000U
#define THREAD_DEPTH 200U

struct stacker {
    pthread_t thread;
    cubatch *gpu;
    struct cubatch_job job;
    bool failed;
};

/* Submits stacks whose blocks have many sizes, and reaps as many results of any thread's. */
static void *submit_stacks(void *argument)
{
    static const char long_value[] = "                                                         9";
    struct stacker *stacker = argument;
    struct cubatch_parameter parameters[64];
    struct cubatch_job job = stacker->job;

    for (size_t i = 0; i < COUNT(parameters); i++)
        parameters[i] = (struct cubatch_parameter){"level", long_value};
    for (uint32_t i = 0; i < THREAD_JOBS + THREAD_DEPTH && !stacker->failed; i++) {
        const uint32_t items = 1 + i % 64;
        struct cubatch_result result = {0};
        size_t count = 0;

        job.input[0].size = job.tag = items;
        job.extension = &(struct cubatch_extension){.parameters = parameters,
                                                    .parameter_count = 1,
                                                    .parameter_sets = items,
                                                    .stack = items};
        stacker->failed = i < THREAD_JOBS && cubatch_submit(stacker->gpu, &job, 1, NULL, -1);
        if (i >= THREAD_DEPTH)
            stacker->failed |= cubatch_reap(stacker->gpu, &result, 1, &count, PATIENCE_MS) ||
                               result.status || result.record.stats.sum != 255;
    }
    return NULL;
}

TEST(blocks_cost_nothing_until_they_are_needed_and_are_reused)
{
    const struct shape dot = shape_make(FORMAT_GRAY, 1, 1, 1);
    struct stacker stackers[3];

    stage_start(NULL);
    cubatch *gpu = connect_to(&stage);
    uint8_t *memory = memset(new_region(gpu, 64 * KIB), 10, 64);
    struct cubatch_job job = image_job(&dot, memory, NULL, 0);

    job.pipeline = open_pipeline(gpu, "stats");
    job.extension = &(struct cubatch_extension){0};
    assert_ok(cubatch_submit(gpu, &job, 1, NULL, 0) || reap_one(gpu).status ||
              cubatch_run(gpu, NULL, &job, NULL));
    assert_int_equal(test_daemon_number(&stage, "regions", "count"), 1);
    job.pipeline = open_pipeline(gpu, "threshold={level},stats");
    for (size_t i = 0; i < COUNT(stackers); i++) {
        job.output = (struct cubatch_output){.data = memory + (i + 1) * 4 * KIB, .size = 4 * KIB};
        stackers[i] = (struct stacker){.gpu = gpu, .job = job};
        assert_int_equal(pthread_create(&stackers[i].thread, NULL, submit_stacks, &stackers[i]), 0);
    }
    for (size_t i = 0; i < COUNT(stackers); i++)
        assert_true(pthread_join(stackers[i].thread, NULL) == 0 && !stackers[i].failed);
    /* Without reuse, the blocks would fill more than 25 regions. */
    assert_in_range(test_daemon_number(&stage, "regions", "count"), 2, 13);
    cubatch_close(gpu);
}

static unsigned kills;

/* Each kill comes a little later in its job than the one before. */
static void kill_worker(void)
{
    const pid_t worker = worker_of(&stage);

    assert_int_equal(usleep(kills++ * (strcmp(fixture_backend, "cpu") == 0 ? 1000 : 200)), 0);
    assert_int_equal(kill(worker, SIGKILL), 0);
}

TEST(stacks_and_branches_outlive_the_worker)
{
    static char values[40][VALUE_BYTES];
    const struct shape frame = shape_make(FORMAT_I420, 400, 300, 3);
    const int rounds = strcmp(fixture_backend, "cpu") == 0 ? 12 : 6;
    uint64_t seed = 8;
    struct trial trials[] = {
        TRIAL(frame, 40, "convert=gray,blur=5,diff", "convert=gray,background=0.2,stats",
              "summary"),
        TRIAL(frame, 40, "convert=rgb,crop={p},resize=99x99,tensor", "histogram"),
        TRIAL(shape_make_run(FORMAT_BYTES, 5 * MIB), 4, "stats", "histogram")};

    stage_start("--device-memory 8M");
    struct client client = client_join(&stage);

    client.interfere = kill_worker;
    random_boxes(&seed, values, COUNT(values), 300);
    trials[1].values = values;
    for (int round = 0; round < rounds; round++) {
        check_trial(&client, &trials[round % 3], ROUTE_SUBMIT, &seed);
        assert_status_becomes(&stage, "worker", "restarts", round + 1);
        assert_status_becomes(&stage, NULL, "ready", 1);
    }
    client_leave(&client);
}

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
    assert_refused(bad->extension.reserved[9] = 1, BAD_REQUEST, "reserved");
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

/* Programs are compiled against these. */
TEST(the_extensions_structs_keep_their_layout)
{
    assert_int_equal(offsetof(struct cubatch_job, extension), 256);
    assert_int_equal(sizeof(struct cubatch_extension), 160);
    assert_int_equal(offsetof(struct cubatch_extension, dimensions), 32);
    assert_int_equal(offsetof(struct cubatch_extension, layouts), 56);
    assert_int_equal(sizeof(struct cubatch_layout), 192);
    assert_int_equal(sizeof(struct cubatch_number), 24);
}

FIXTURE_MAIN(cmocka_unit_test(random_branches_equal_their_separate_chains),
             cmocka_unit_test(stacks_equal_their_separate_items),
             cmocka_unit_test(a_stack_may_be_larger_than_a_batch),
             ON_STAGE(a_stack_may_be_larger_than_the_device),
             cmocka_unit_test(each_item_may_have_its_own_parameters),
             cmocka_unit_test(a_stack_has_a_second_input_for_each_item),
             cmocka_unit_test(state_goes_on_from_one_stack_to_the_next),
             cmocka_unit_test(arrays_have_types_and_dimensions),
             cmocka_unit_test(rows_are_read_by_column), cmocka_unit_test(records_are_read_by_name),
             cmocka_unit_test(every_record_covers_all_the_pieces_so_far),
             cmocka_unit_test(layouts_lead_back_to_the_source),
             cmocka_unit_test(details_and_capacity_know_the_extension),
             cmocka_unit_test(jobs_with_different_parameters_share_batches),
             ON_STAGE(blocks_cost_nothing_until_they_are_needed_and_are_reused),
             ON_STAGE(stacks_and_branches_outlive_the_worker),
             cmocka_unit_test(a_bad_extension_fails_its_job_alone),
             cmocka_unit_test(the_extensions_structs_keep_their_layout))
