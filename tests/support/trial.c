#include "tests/support/trial.h"

#include "kernels/steps/step.h"

#define ARENA_BYTES (24 * MIB)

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

struct client client_join(const struct test_daemon *daemon)
{
    cubatch *gpu = connect_to(daemon);

    return (struct client){gpu, new_region(gpu, ARENA_BYTES), required(malloc(ARENA_BYTES)), 0,
                           NULL};
}

void client_leave(struct client *client)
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

uint8_t *run_chain(cubatch *gpu, const char *chain, const char *value, const uint8_t *bytes,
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
    struct reference_memory memory = {.seed.value = trial->seed};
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

void check_trial(struct client *client, const struct trial *trial, enum route route, uint64_t *seed)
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
                                                 .layout_count = trial->result_count,
                                                 .seed = trial->seed};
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

struct trial trial_of(struct shape in, uint32_t stack, const char *const *chains)
{
    struct trial trial = {.in = in, .stack = stack};

    for (; *chains; chains++, trial.result_count++) {
        append(trial.chains[trial.result_count], "%s", *chains);
        append(trial.text, "%s[r%u];", *chains, trial.result_count);
    }
    return trial;
}

void check_every_way(struct client *client, struct trial trial, uint64_t *seed)
{
    for (int way = 0; way < 2 * ROUTES; way++) {
        trial.is_padded = way % 2;
        check_trial(client, &trial, (enum route)(way / 2), seed);
    }
}

void random_boxes(uint64_t *seed, char (*values)[VALUE_BYTES], size_t count, uint32_t side)
{
    for (size_t i = 0; i < count; i++) {
        const uint32_t x = random_below(seed, side);
        const uint32_t y = random_below(seed, side);
        const uint32_t width = 1 + random_below(seed, side - x);

        (void)snprintf(values[i], sizeof values[i], "%ux%u+%u+%u", width,
                       1 + random_below(seed, side - y), x, y);
    }
}
