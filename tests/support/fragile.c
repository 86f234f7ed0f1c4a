/* Linked into cubatchd-fragile alone. It makes the CPU backend fail as a GPU can:
 *
 * - The step `fault=crash|error|hang|kill` takes the place of `mul`. It adds 1 to each byte, and
 *   does as it says if the item starts with MISCHIEF_TRIGGER.
 * - The kernels of mischief.h and talkers.cu load and run.
 * - The decoder crashes on a picture that is MISCHIEF_WIDTH wide.
 * - With TRAIT_WATCHDOG, it ends a kernel that lingers. machines.h has the other traits.
 * - No worker starts while the file $CUBATCH_OBSTACLE exists. */
#include "kernels/engines/engine.h"
#include "kernels/steps/step.h"
#include "kernels/steps/user/kernel.h"
#include "proto/util/clock.h"
#include "tests/support/fragile_talkers.h"
#include "tests/support/machines.h"
#include "tests/support/mischief.h"
#include "tests/support/wrap.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define LANES_OF_A_KIND 3U
#define HANG_MS 30000U

enum deed {
    DEED_CRASH,
    DEED_ERROR,
    DEED_HANG,
    DEED_KILL,
    DEED_ACT,
    DEED_SHIFT,
};

struct act_parameters {
    const uint8_t *in;
    uint8_t *out;
    uint64_t size;
    uint32_t mischief;
    uint32_t ms;
};

struct fault_op {
    struct op_header header;
    uint64_t deed;
    union {
        struct act_parameters act;
        struct cubatch_batch batch;
    };
};

static struct backend_calls real;
static const struct device_info *device_info;
static _Atomic(const char *) ruin;
static const char launch_timeout[] = "cudaErrorLaunchTimeout";

static void misbehave(uint32_t mischief, uint32_t ms)
{
    if (mischief == MISCHIEF_LINGER && ms >= WATCHDOG_MS && device_info->has[TRAIT_WATCHDOG])
        atomic_store(&ruin, launch_timeout);
    else if (mischief == MISCHIEF_LINGER)
        clock_sleep(ms * NS_PER_MS);
    else if (mischief)
        atomic_store(&ruin, mischief == MISCHIEF_TRAP ? "cudaErrorLaunchFailure"
                                                      : "cudaErrorIllegalAddress");
}

static void add(const uint8_t *in, uint8_t *out, uint64_t size, int amount)
{
    for (uint64_t i = 0; i < size; i++)
        out[i] = (uint8_t)(in[i] + amount);
}

static void run_on_cpu(const void *untyped)
{
    const struct fault_op *op = untyped;

    for (uint64_t i = 0; op->deed == DEED_SHIFT && i < op->batch.item_count; i++) {
        const struct cubatch_item *item = &op->batch.items[i];

        if (((uintptr_t)item->in.data | (uintptr_t)item->out.data) % 16)
            misbehave(MISCHIEF_BAD_ADDRESS, 0);
        add(item->in.data, item->out.data, item->in.size, (int)item->arguments[0]);
        if (item->in.size && item->in.data[0] == MISCHIEF_TRIGGER)
            misbehave((uint32_t)item->arguments[1], (uint32_t)item->arguments[2]);
    }
    if (op->deed == DEED_SHIFT)
        return;
    add(op->act.in, op->act.out, op->act.size, 1);
    if (op->deed == DEED_ACT)
        misbehave(op->act.mischief, op->act.ms);
    else if (!op->act.size || op->act.in[0] != MISCHIEF_TRIGGER)
        return;
    else if (op->deed == DEED_ERROR || op->deed == DEED_HANG)
        misbehave(op->deed == DEED_ERROR ? MISCHIEF_TRAP : MISCHIEF_LINGER, HANG_MS);
    else if (prctl(PR_SET_DUMPABLE, 0) < 0 || raise(op->deed == DEED_CRASH ? SIGABRT : SIGKILL))
        abort();
}

static enum status shape(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error)
{
    (void)options, (void)error;
    *out = shape_make_run(FORMAT_BYTES, in->size);
    return STATUS_OK;
}

static uint64_t describe(void *op, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    *(struct fault_op *)op = (struct fault_op){
        .deed = options[0].choice, .act = {in->planes[0], out->planes[0], in->size, 0, 0}};
    return 1;
}

static const struct step_spec fault_spec = {
    .name = "fault",
    .options = {{"deed", NULL, OPTION_CHOICE, OPTION_REQUIRED,
                 .choices = CHOICES("crash", "error", "hang", "kill")}}};

/* The linker puts this in place of step_mul. */
const struct step_kind __wrap_step_mul = {
    .spec = &fault_spec,
    .code = {sizeof(struct fault_op), run_on_cpu, NULL},
    .needs_packed_input = true,
    .in_place_bytes = STREAM_IN_PLACE_BYTES,
    .shape = shape,
    .describe = describe,
};

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name
extern const struct engine_kind __real_image_engine;

static enum status open_decoder(struct backend *backend, const struct engine_settings *settings,
                                struct engine **engine, struct error *error)
{
    return __real_image_engine.open(backend, settings, engine, error);
}

static uint64_t estimate_decoding(const struct engine *engine, const struct image_header *header,
                                  uint64_t file_bytes)
{
    return __real_image_engine.estimate_ns(engine, header, file_bytes);
}

static void decode(struct engine *engine, unsigned lane, struct engine_batch *batch)
{
    for (uint32_t i = 0; i < batch->count; i++)
        if (batch->items[i].header.width == MISCHIEF_WIDTH &&
            (prctl(PR_SET_DUMPABLE, 0) < 0 || raise(SIGABRT)))
            abort();
    __real_image_engine.run(engine, lane, batch);
}

static void close_decoder(struct engine *engine)
{
    __real_image_engine.close(engine);
}

const struct engine_kind __wrap_image_engine = {.name = "image",
                                                .open = open_decoder,
                                                .estimate_ns = estimate_decoding,
                                                .run = decode,
                                                .close = close_decoder};

static enum status find_function(struct backend *backend, void *module, const char *symbol,
                                 struct device_function *function, struct error *error)
{
    static enum deed deeds[] = {DEED_ACT, DEED_SHIFT};

    (void)backend, (void)module;
    if (strstr(symbol, "fatal"))
        _exit(EXIT_FAILURE);
    if (!strstr(symbol, "act") && !strstr(symbol, "shift"))
        return failure(error, STATUS_BAD_KERNEL, "the driver refuses the kernel");
    *function = (struct device_function){&deeds[strstr(symbol, "shift") != NULL], 1024, 48 * KIB};
    return STATUS_OK;
}

static enum status call(struct backend *backend, unsigned lane, const struct call *call,
                        struct error *error)
{
    static struct fault_op ops[LANES_MAX][PIPELINE_KERNELS_MAX];
    static unsigned counts[LANES_MAX];
    struct fault_op *op = &ops[lane][counts[lane]++ % PIPELINE_KERNELS_MAX];

    op->deed = *(enum deed *)call->function->handle;
    memcpy(&op->batch, call->parameters, min_u64(call->parameter_bytes, sizeof op->batch));
    return real.launch(backend, lane, &(struct launch){&__wrap_step_mul.code, false, op, 1, 1},
                       error);
}

static enum status poll(struct backend *backend, unsigned lane, bool *done, struct error *error)
{
    const enum status status = real.poll(backend, lane, done, error);
    const char *name = atomic_load(&ruin);
    const enum status cause = name == launch_timeout ? STATUS_TIMEOUT : STATUS_DEVICE;

    return name ? failure(error, cause, "running a batch (%s)", name) : status;
}

/* With $CUBATCH_NO_SLABS, the device is full, or else fails to export memory though it said that it
 * can. */
static enum status map_slab(struct backend *backend, uint64_t size, int *fd, uint8_t **device,
                            struct error *error)
{
    const char *how = getenv("CUBATCH_NO_SLABS");

    if (!how)
        return real.map_slab(backend, size, fd, device, error);
    return strcmp(how, "full") == 0
               ? failure(error, STATUS_NO_MEMORY, "cuMemCreate: CUDA_ERROR_OUT_OF_MEMORY")
               : failure(error, STATUS_DEVICE, "cuMemCreate: CUDA_ERROR_NOT_SUPPORTED");
}

/* The backend makes a thread for each core. */
WRAPPED(int, sched_getaffinity, pid_t process, size_t size, cpu_set_t *cores)
{
    (void)process;
    memset(cores, 0, size);
    for (size_t core = 0; core < (size_t)2 * LANES_OF_A_KIND; core++)
        CPU_SET(core, cores);
    return 0;
}

WRAPPED(enum status, backend_open_cpu, struct backend **backend, struct error *error)
{
    static struct backend_calls calls;
    const char *obstacle = getenv("CUBATCH_OBSTACLE");

    if (obstacle && access(obstacle, F_OK) == 0)
        return failure(error, STATUS_DEVICE, "the GPU has fallen off the bus");
    if (__real_backend_open_cpu(backend, error))
        return error_status(error);
    device_info = &(*backend)->info;
    calls = real = *(*backend)->calls;
    calls.find_function = find_function;
    calls.call = call;
    calls.poll = poll;
    calls.map_slab = map_slab;
    talkers_add(&calls);
    (*backend)->calls = &calls;
    (*backend)->tuning.heavy_lanes = (*backend)->tuning.user_lanes = LANES_OF_A_KIND;
    (*backend)->tuning.can_hang = true;
    return STATUS_OK;
}
