#include "tests/support/fake_models.h"

#include "proto/util/shm.h"

#include <sched.h>

struct fake_model fake_models[FAKE_MODELS];

static sem_t gates[FAKE_MODELS];
static enum status request_status;
static bool request_is_done;

static struct fake_model *wait_for_test(void *session)
{
    struct fake_model *fake = session;

    while (sem_wait(&gates[fake - fake_models]) < 0)
        continue;
    return fake;
}

static enum status hold(struct fake_model *fake, uint64_t bytes, struct model_memory *memory,
                        struct error *error)
{
    const uint64_t more = bytes - min_u64(bytes, fake->held_bytes);
    const bool fits =
        bytes <= memory->allowed_bytes &&
        (!more || world.allocated + more + world.taken + world.unreported <= WORLD_TOTAL_BYTES);

    memory->is_at_limit = bytes > memory->allowed_bytes;
    world.allocated += fits ? more : 0;
    memory->held_bytes = fake->held_bytes += fits ? more : 0;
    return fits ? STATUS_OK : failure(error, STATUS_NO_MEMORY, "the card is full");
}

static enum status open_runtime(struct backend *backend, const char *library,
                                struct model_runtime **runtime, struct error *error)
{
    (void)library, (void)error;
    *runtime = (void *)backend;
    return STATUS_OK;
}

static void close_runtime(struct model_runtime *runtime)
{
    (void)runtime;
}

/* A bundle's size is its model's index, plus 1. */
static enum status load(struct model_runtime *runtime, const uint8_t *bundle, uint64_t size,
                        struct model_memory *memory, struct model_signature *signature,
                        struct model_placement *placement, struct model_session **session,
                        struct error *error)
{
    struct fake_model *fake = wait_for_test(&fake_models[size - 1]);

    (void)runtime, (void)bundle;
    *signature = (struct model_signature){
        .input_count = 1,
        .output_count = 1,
        .inputs = {{"x", TYPE_U8, 2, {DIMENSION_SYMBOL, DIMENSION_SYMBOL - 1}}},
        .outputs = {
            {"y", TYPE_U8, 2, {DIMENSION_SYMBOL, fake->hides_its_output ? DIMENSION_UNNAMED : 4}}}};
    *placement = (struct model_placement){0};
    *session = (void *)fake;
    if (fake->load_fails)
        return failure(error, fake->load_fails, "it does not load");
    return hold(fake, fake->weight_bytes, memory, error);
}

static void unload(struct model_session *session)
{
    struct fake_model *fake = wait_for_test(session);

    world.allocated -= fake->held_bytes;
    fake->held_bytes = 0;
}

static enum status run(struct model_session *session, const struct model_batch *batch,
                       struct model_memory *memory, struct error *error)
{
    struct fake_model *fake = wait_for_test(session);
    const uint64_t bytes = batch->count * model_array_bytes(batch->shapes.inputs);

    if (atomic_exchange(&fake->is_interrupted, false))
        return failure(error, STATUS_CANCELLED, "it was interrupted");
    for (uint32_t i = 0; i < batch->count; i++)
        if (batch->items[i].inputs[0] == fake->poison)
            return failure(error, STATUS_BAD_MODEL, "an index is out of range");
    return hold(fake, fake->weight_bytes + fake->growth * bytes, memory, error);
}

static enum status trial(struct model_session *session, const struct trial_inputs *inputs,
                         struct trial_outputs *outputs, struct model_memory *memory,
                         struct error *error)
{
    struct fake_model *fake = wait_for_test(session);

    fake->trials++;
    *outputs = (struct trial_outputs){
        .batches = true, .outputs = {{TYPE_U8, 2, {1, 2 * inputs->inputs[0].dimensions[1]}}}};
    if (fake->trial_fails)
        return failure(error, fake->trial_fails, "it divides by zero");
    return hold(fake, fake->weight_bytes, memory, error);
}

static void interrupt(struct model_session *session)
{
    atomic_store(&((struct fake_model *)(void *)session)->is_interrupted, true);
}

static void add_model(unsigned index)
{
    struct fake_model *fake = &fake_models[index];
    struct models *all = &world.scheduler.models;
    struct error error;
    int fds[2] = {-1, -1};

    *fake = (struct fake_model){.weight_bytes = 20 * MIB, .growth = 1, .item_ns = 50 * NS_PER_US};
    assert_false(sem_init(&gates[index], 0, 0) ||
                 shm_create("bundle", index + 1, &fds[0], &error) ||
                 shm_create("info", sizeof(struct model_info), &fds[1], &error) ||
                 model_get(all, index, fds[0], index + 1, fds[1], &fake->model, &error));
    fd_close(&fds[0]);
    fd_close(&fds[1]);
    for (unsigned client = 0; client < WORLD_CLIENTS; client++)
        open_pipeline_set_model(world_open(client, WORK_OWN + index, "model=m,stats"), 0, all,
                                fake->model);
}

void fake_models_start(struct memory_limits limits)
{
    static const struct model_engine engine = {open_runtime, close_runtime, load,     unload,
                                               run,          trial,         interrupt};

    world_start_with((struct world_options){.limits = limits, .uids = {0, 1, 2, 3}});
    world.scheduler.setup.model_engine = &engine;
    world.scheduler.setup.settings.time_limit_ns = 10 * NS_PER_S;
    for (unsigned i = 0; i < FAKE_MODELS; i++)
        add_model(i);
}

void fake_models_end_call(unsigned lane)
{
    struct model_lane *own = &world.scheduler.model_lanes[lane];
    struct engine_thread *thread = &own->task.thread;

    if (!atomic_load(&thread->is_running))
        return;
    assert_int_equal(sem_post(&gates[own->model->id]), 0);
    while (atomic_load(&thread->is_running))
        sched_yield();
    thread->run_ns = own->task.action == MODEL_RUN
                         ? (own->task.batch.count + 1) * fake_models[own->model->id].item_ns
                         : 5 * NS_PER_MS;
}

void fake_models_turn(void)
{
    for (unsigned lane = 0; lane < MODEL_LANES; lane++)
        fake_models_end_call(lane);
    world_turn(~0U);
}

static void note_done(struct model_request *request, const struct error *error)
{
    (void)request;
    request_status = error ? error->status : STATUS_OK;
    request_is_done = true;
}

enum status fake_models_load(unsigned index)
{
    static struct model_request request = {.done = note_done};

    request_is_done = false;
    model_request(&world.scheduler.models, fake_models[index].model, &request);
    for (int turns = 0; turns < 100000 && !request_is_done; turns++)
        fake_models_turn();
    assert_true(request_is_done);
    return request_status;
}

void fake_models_run_to_the_end(void)
{
    for (unsigned i = 0; i < WORLD_CLIENTS; i++) {
        for (int turns = 0; turns < 100000 && world_completed(i) < world.submitted[i]; turns++)
            fake_models_turn();
        assert_int_equal(world_completed(i), world.submitted[i]);
    }
}

int fake_models_stop(void **state)
{
    struct models *all = &world.scheduler.models;

    world.taken = world.unreported = 0;
    fake_models_run_to_the_end();
    for (unsigned index = 0; index < FAKE_MODELS; index++) {
        model_release(all, fake_models[index].model);
        for (unsigned client = 0; client < WORLD_CLIENTS; client++)
            world_close(client, WORK_OWN + index);
    }
    for (int turns = 0; turns < 100 && !list_is_empty(&all->all); turns++)
        fake_models_turn();
    assert_true(list_is_empty(&all->all));
    assert_int_equal(world_count(memory_engines) + world.scheduler.memory.lent_bytes, 0);
    return world_stop(state);
}
