/* A ring entry, and after it the start of a region, where a launch block may lie. A job that is
 * accepted is run on memory of exactly its regions' sizes, so the sanitizer sees any stray byte.
 *
 * The handles are small, to be easy to find: pipelines from 1, the kernel 9, regions from 10. */
#include "daemon/worker/run/batch.h"
#include "tests/fuzz/fuzz.h"

#include <poll.h>

#define REGION_BYTES 1024U
#define KERNEL_HANDLE 9
#define FIRST_REGION 10

static struct backend *backend;
static struct resource_table resources;
static struct batch batch;
static struct region regions[3];

/* Every pointer that a kernel is given must lie in a region. */
static enum status check_call(struct backend *unused, unsigned lane, const struct call *call,
                              struct error *error)
{
    (void)unused, (void)lane, (void)error;
    for (unsigned i = 0; batch.jobs[0]->launch && i < batch.jobs[0]->ref_count; i++) {
        const struct launch_job *launch = batch.jobs[0]->launch;
        const uint8_t *pointer = NULL;

        memcpy(&pointer, (const uint8_t *)call->parameters + launch->offsets[i], sizeof pointer);
        require((uintptr_t)pointer - (uintptr_t)launch->refs[i].region->device <= REGION_BYTES);
    }
    return STATUS_OK;
}

static void set_up(void)
{
    static const char *const texts[] = {"stats",
                                        "histogram",
                                        "convert=rgb,resize=5x3:area",
                                        "convert=gray,tensor=f16",
                                        "mul,sum",
                                        "resize=2x9,tensor,add",
                                        "kernel=k:out=gray,stats",
                                        "crop=3x2+1+1,blur=3,dilate=2,letterbox=5x5"};
    static struct compiled compiled = {.signature = {"k", 3, 24, {8, 4, 8}, {0, 8, 16}}};
    static struct program program = {.compiled = &compiled};
    static const _Atomic uint64_t lost = FIRST_REGION + 3;
    static struct buffer buffers[] = {{&regions[2], 512, 512, &lost}, {&regions[2], 0, 256, &lost}};
    static struct backend_calls calls;
    struct open_pipeline *open = NULL;
    struct error error;

    require(!backend_open_cpu(&backend, &error) && !batch_create(&batch, backend, &error));
    calls = *backend->calls;
    calls.call = check_call;
    backend->calls = &calls;
    for (uint64_t handle = 1; handle <= KERNEL_HANDLE; handle++) {
        const bool is_kernel = handle == KERNEL_HANDLE;

        require(
            !open_pipeline_create(is_kernel ? NULL : texts[handle - 1], handle, &open, &error) &&
            !handle_put(is_kernel ? &resources.kernels : &resources.pipelines, handle, open,
                        &error));
        open->programs[0] = is_kernel || open->pipeline.kernel_steps ? &program : NULL;
    }
    for (uint64_t i = 0; i < 3; i++) {
        uint8_t *memory = calloc(1, REGION_BYTES);

        /* One is pinned, one is not, and one is a slab. */
        regions[i] = (struct region){.host = i < 2 ? memory : NULL,
                                     .device = i == 1 ? NULL : memory,
                                     .size = REGION_BYTES,
                                     .identity = i,
                                     .usable = true,
                                     .is_slab = i == 2};
    }
    for (uint64_t i = 0; i < 2; i++)
        require(!handle_put(&resources.regions, FIRST_REGION + i, &regions[i], &error) &&
                !handle_put(&resources.buffers, FIRST_REGION + 2 + i, &buffers[i], &error));
}

static void run(struct job *job)
{
    uint8_t *arena = job_scratch_bytes(job) ? calloc(1, job_scratch_bytes(job)) : NULL;
    uint64_t launches = 0;
    struct error error;

    batch_reset(&batch, 1);
    batch_add(&batch, job);
    require(!batch_enqueue(&batch, backend, 0, arena, &launches, &error));
    backend->calls->flush(backend, 0);
    for (bool done = false; !done; (void)poll(NULL, 0, 0))
        require(!backend->calls->poll(backend, 0, &done, &error));
    free(arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const size_t head = min_u64(size, sizeof(struct ring_job));
    struct ring_job entry = {0};
    struct job job = {0};
    struct error error;

    if (!backend)
        set_up();
    memcpy(&entry, data, head);
    memset(regions[0].host, 0, REGION_BYTES);
    memcpy(regions[0].host, data + head, min_u64(size - head, REGION_BYTES));
    if (job_prepare(&job, &entry, &resources, &error))
        require_sound(&error);
    else
        run(&job);
    free(job.launch);
    return 0;
}
