#include "daemon/worker/run/batch.h"

#include "daemon/worker/memory/pins.h"
#include "daemon/worker/run/launch.h"

#include <stdlib.h>
#include <string.h>

#define RECORDS_BYTES (BATCH_PARTIAL_WORDS * sizeof(uint64_t))
/* Pinning takes whole pages, and this is the largest in use. */
#define PAGE_BYTES (64 * KIB)
/* One load of a whole warp. */
#define ROW_BYTES_MIN 512U

/* The batch's launches while they are being written. */
struct layout {
    struct launch launches[PIPELINE_STEPS_MAX][STEP_COUNT];
    uint64_t offsets[PIPELINE_STEPS_MAX][STEP_COUNT]; /* in the table */
    struct view views[2];                             /* of one step's input and output, in turn */
};

enum status batch_create(struct batch *batch, struct backend *backend, struct error *error)
{
    const uint64_t bytes = RECORDS_BYTES + BATCH_TABLE_BYTES;

    /* A worker that cannot start ends, so nothing is undone. */
    batch->host = aligned_alloc(PAGE_BYTES, bytes);
    if (!batch->host)
        return failure_memory(error);
    if (backend->calls->pin(backend, batch->host, bytes, &batch->host_on_device, error))
        return error_status(error);
    return backend->calls->allocate(backend, BATCH_TABLE_BYTES, &batch->device_table, error);
}

enum status batch_destroy(struct batch *batch, struct backend *backend, struct error *error)
{
    bool failed = backend->calls->unpin(backend, batch->host, error) ||
                  backend->calls->release(backend, batch->device_table, error);

    free(batch->host);
    return failed ? error_status(error) : STATUS_OK;
}

uint64_t batch_capacity(const struct job *job, uint64_t moved_max)
{
    const struct pipeline *pipeline = &job->pipeline->pipeline;
    const uint64_t by_tables = min_u64(BATCH_TABLE_BYTES / max_u64(pipeline->op_bytes, 1),
                                       BATCH_PARTIAL_WORDS / max_u64(pipeline->partial_words, 1));

    return max_u64(
        min_u64(min_u64(by_tables, BATCH_JOBS_MAX), moved_max / max_u64(job_moved_bytes(job), 1)),
        1);
}

void batch_reset(struct batch *batch, uint32_t jobs_max)
{
    batch->jobs_max = jobs_max;
    memset(batch->op_counts, 0, batch->depth * sizeof batch->op_counts[0]);
    batch->job_count = batch->depth = batch->partial_words = 0;
    batch->table_bytes = batch->scratch_bytes = batch->moved_bytes = batch->queued_ns = 0;
    batch->shared = false;
}

/* A batch with no scratch may have no arena. */
static uint8_t *scratch_of(const struct job *job, uint8_t *memory, unsigned step)
{
    return memory && step % 2 ? memory + job->scratch[0] : memory;
}

static uint8_t *after_scratch(const struct job *job, uint8_t *memory)
{
    return memory ? memory + job_scratch_bytes(job) : NULL;
}

static uint8_t *second_scratch_of(const struct job *job, uint8_t *memory)
{
    return memory + job->scratch[0] + job->scratch[1];
}

static uint8_t *second_input_of(const struct job *job, uint8_t *memory)
{
    const struct memory_ref *place = &job->refs[job->planes];

    if (job->scratch[SCRATCH_SECOND])
        return second_scratch_of(job, memory);
    return job->has_second ? place->region->device + place->offset : NULL;
}

static void view_in_place(struct view *view, const struct shape *shape,
                          const struct memory_ref *refs, unsigned count)
{
    view->shape = *shape;
    view->planes[0] = NULL;
    for (unsigned i = 0; i < count; i++) {
        view->planes[i] = refs[i].region->device + refs[i].offset;
        view->pitches[i] = refs[i].pitch;
    }
}

/* Gives the step its share of both copies. Returns the offset of the next step's. */
static uint64_t view_state(const struct job *job, const struct step *step, uint64_t offset,
                           struct view *in, struct view *out)
{
    const struct region *slab = job->refs[job->planes + job->has_second].region;
    uint8_t *copies[] = {slab->device + offset, slab->device + slab->size / 2 + offset};

    in->state = job->follows ? copies[!job->state_copy] : NULL;
    out->state = copies[job->state_copy];
    return offset + step_state_bytes(step, &in->shape);
}

/* What describe_job would write, for less: small items of plain bytes come by the million. */
static void describe_small(struct batch *batch, struct layout *layout, const struct job *job)
{
    const struct step *step = job->pipeline->pipeline.steps;
    struct view *views = layout->views;

    views[0].shape = job->in;
    views[0].planes[0] = job->refs[0].region->device + job->refs[0].offset;
    views[1].planes[0] = batch->host_on_device + job->partial_at * sizeof(uint64_t);
    launch_append(&layout->launches[0][step->id],
                  batch->host + RECORDS_BYTES + layout->offsets[0][step->id], step->parameters,
                  &views[0], &views[1]);
}

static void describe_job(struct batch *batch, struct layout *layout, const struct job *job,
                         uint8_t *memory)
{
    struct view *views = layout->views;
    const struct pipeline *pipeline = &job->pipeline->pipeline;
    uint64_t state_offset = 0;

    if (pipeline->step_count == 0)
        return;
    if (job->copy_in)
        views[0] = view_packed(&job->in, memory);
    else
        view_in_place(&views[0], &job->in, job->refs, job->planes);
    for (unsigned i = 0; i < pipeline->step_count; i++) {
        const struct step *step = &pipeline->steps[i];
        struct view *in = &views[i % 2];
        struct view *out = &views[(i + 1) % 2];

        if (step->kind->takes_second)
            in->planes[1] = second_input_of(job, memory);
        if (step->kind->partial_words) {
            out->shape = job->out;
            out->planes[0] = batch->host_on_device + job->partial_at * sizeof(uint64_t);
        } else if (i + 1 == pipeline->step_count && !job->copy_out) {
            view_in_place(out, &job->out, job->out.size ? job_output(job) : NULL,
                          job->out.size > 0);
        } else {
            struct shape shape;
            struct error error;

            if (step->kind->shape(step->parameters, &in->shape, &shape, &error))
                assert(0 && "the shapes were checked when the job was taken");
            *out = view_packed(&shape, scratch_of(job, memory, i + 1));
        }
        if (step->kind->state_bytes)
            state_offset = view_state(job, step, state_offset, in, out);
        launch_append(&layout->launches[i][step->id],
                      batch->host + RECORDS_BYTES + layout->offsets[i][step->id], step->parameters,
                      in, out);
    }
}

/* Between a plane in a region or a slab and its packed form in scratch. */
static enum status copy_plane(struct backend *backend, unsigned lane, bool to_device,
                              const struct memory_ref *place, struct plane plane, uint8_t *device,
                              struct error *error)
{
    uint8_t *host = ref_address(place);

    if (place->pitch == plane.row_bytes)
        plane = (struct plane){plane.row_bytes * plane.rows, 1};

    struct copy copy = {.to = to_device ? device : host,
                        .from = to_device ? host : device,
                        .to_pitch = to_device ? plane.row_bytes : place->pitch,
                        .from_pitch = to_device ? place->pitch : plane.row_bytes,
                        .row_bytes = plane.row_bytes,
                        .rows = plane.rows};
    return pins_copy(place->region, backend, lane, &copy, error);
}

/* Whether only some of an input plane's rows are worth uploading. */
static bool choose_rows(const struct job *job, unsigned index, const struct view *packed,
                        struct row_choice *choice)
{
    const struct step *first = job->pipeline->pipeline.steps;
    const struct memory_ref *place = &job->refs[index];
    const uint64_t row_bytes = packed->pitches[index];

    if (!first->kind->chooses_rows || !place->region->device || row_bytes < ROW_BYTES_MIN ||
        (place->offset | place->pitch | row_bytes | (uintptr_t)packed->planes[index]) %
            ROWS_ALIGNMENT ||
        !first->kind->chooses_rows(first->parameters, &job->in, choice))
        return false;
    choice->shift = index ? format_infos[job->in.format].chroma_shift_y : 0;
    return row_choice_pays(choice);
}

static enum status upload(const struct job *job, struct backend *backend, unsigned lane,
                          uint8_t *memory, struct error *error)
{
    const struct view view = view_packed(&job->in, memory);
    struct row_choice choice;
    enum status status = STATUS_OK;

    if (job->packed && !choose_rows(job, 0, &view, &choice))
        return copy_plane(backend, lane, true, job->refs, (struct plane){job->in.size, 1}, memory,
                          error);
    for (unsigned i = 0; i < job->planes && !status; i++) {
        const struct memory_ref *place = &job->refs[i];
        const struct plane plane = shape_plane(&job->in, i);

        if (choose_rows(job, i, &view, &choice)) {
            const struct copy copy = {view.planes[i],  place->region->device + place->offset,
                                      plane.row_bytes, place->pitch,
                                      plane.row_bytes, plane.rows};

            status = backend->calls->copy_rows(backend, lane, &copy, &choice, error);
        } else {
            status = copy_plane(backend, lane, true, place, plane, view.planes[i], error);
        }
    }
    return status;
}

/* What a job needs before its steps, which for a copy is all of it. */
static enum status copy_before(const struct job *job, struct backend *backend, unsigned lane,
                               uint8_t *memory, struct error *error)
{
    if ((job->flags & RING_COPY) && job->in.size) {
        const bool downloads = job->refs[0].region->is_slab;
        const struct memory_ref *far = downloads ? job_output(job) : job->refs;
        const struct memory_ref *resident = downloads ? job->refs : job_output(job);
        const struct memory_ref run = {far->region, far->offset, job->in.size};

        return copy_plane(backend, lane, !downloads, &run, (struct plane){job->in.size, 1},
                          ref_address(resident), error);
    }
    if (job->copy_in && upload(job, backend, lane, memory, error))
        return error_status(error);
    if (!job->scratch[SCRATCH_SECOND])
        return STATUS_OK;
    return copy_plane(backend, lane, true, &job->refs[job->planes],
                      (struct plane){job->second_size, 1}, second_scratch_of(job, memory), error);
}

static enum status copy_jobs(const struct batch *batch, struct backend *backend, unsigned lane,
                             bool before, uint8_t *memory, struct error *error)
{
    enum status status = STATUS_OK;

    for (uint32_t i = 0; i < batch->job_count && !status; i++) {
        const struct job *job = batch->jobs[i];

        if (before)
            status = copy_before(job, backend, lane, memory, error);
        else if (job->copy_out)
            status = copy_plane(backend, lane, false, job_output(job), shape_plane(&job->out, 0),
                                scratch_of(job, memory, job->pipeline->pipeline.step_count), error);
        memory = after_scratch(job, memory);
    }
    return status;
}

/* Writes the table. Returns whether kernels can read it where it is. */
static bool describe_jobs(struct batch *batch, struct layout *layout, uint8_t *memory)
{
    uint64_t offset = 0;
    bool flat = true;

    memset(layout->views, 0, sizeof layout->views);
    for (unsigned depth = 0; depth < batch->depth; depth++) {
        for (int id = 0; id < STEP_COUNT; id++) {
            layout->launches[depth][id] = (struct launch){.step = (enum step_id)id};
            layout->offsets[depth][id] = offset;
            offset += batch->op_counts[depth][id] * step_kinds[id]->op_size;
        }
    }
    for (uint32_t i = 0; i < batch->job_count; i++) {
        const struct job *job = batch->jobs[i];

        if (job->is_small && job->lane_class == LANE_LIGHT) {
            describe_small(batch, layout, job);
        } else {
            describe_job(batch, layout, job, memory);
            memory = after_scratch(job, memory);
        }
    }
    for (unsigned depth = 0; depth < batch->depth; depth++)
        for (int id = 0; id < STEP_COUNT; id++)
            flat &= launch_is_flat(&layout->launches[depth][id]);
    return flat;
}

static enum status launch_users(const struct batch *batch, struct backend *backend, unsigned lane,
                                unsigned depth, const struct launch *launch, struct error *error)
{
    const struct open_pipeline *open = batch->jobs[0]->pipeline;
    const int index = __builtin_popcount(open->pipeline.kernel_steps & ((1U << depth) - 1));
    const struct cubatch_batch items = {launch->ops, launch->op_count, launch->tile_count, {0}};
    const struct call call = {.module = &open->programs[index]->module,
                              .shape = {.grid = {(uint32_t)launch->tile_count, 1, 1},
                                        .block = {CUBATCH_BLOCK_THREADS, 1, 1}},
                              .parameters = &items,
                              .parameter_bytes = sizeof items};

    return backend->calls->call(backend, lane, &call, error);
}

enum status batch_enqueue(struct batch *batch, struct backend *backend, unsigned lane,
                          uint8_t *arena, uint64_t *launch_count, struct error *error)
{
    const bool copies = batch->jobs[0]->lane_class == LANE_HEAVY || batch->scratch_bytes;
    uint8_t *table = batch->host_on_device + RECORDS_BYTES;
    struct layout layout;
    enum status status = STATUS_OK;

    if (batch->jobs[0]->launch) {
        *launch_count = 1;
        return launch_enqueue(batch->jobs[0], backend, lane, error);
    }
    if (!describe_jobs(batch, &layout, arena)) {
        table = batch->device_table;

        struct copy copy = {.to = table,
                            .from = batch->host + RECORDS_BYTES,
                            .row_bytes = batch->table_bytes,
                            .rows = 1};
        status = backend->calls->copy(backend, lane, &copy, error);
    }
    if (copies && !status)
        status = copy_jobs(batch, backend, lane, true, arena, error);
    for (unsigned depth = 0; depth < batch->depth; depth++) {
        for (int id = 0; id < STEP_COUNT && !status; id++) {
            struct launch *launch = &layout.launches[depth][id];

            if (launch->op_count == 0)
                continue;
            launch->ops = table + layout.offsets[depth][id];
            launch->is_alone = !copies && batch->depth == 1 && launch->op_count == batch->job_count;
            status = id == STEP_kernel ? launch_users(batch, backend, lane, depth, launch, error)
                                       : backend->calls->launch(backend, lane, launch, error);
            *launch_count += !status;
        }
    }
    if (copies && !status)
        status = copy_jobs(batch, backend, lane, false, arena, error);
    return status;
}
