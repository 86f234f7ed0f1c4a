#include "tests/support/onnx_runner.h"

#include "proto/model_bundle.h"

#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define POISON 0xA5

static struct backend_calls real_calls;
_Thread_local struct error error;
_Atomic uint64_t allocation_count;
_Atomic uint64_t release_count;
_Atomic bool device_is_full;

static enum status counting_allocate(struct backend *base, uint64_t size, uint8_t **device,
                                     struct error *failed)
{
    if (device_is_full)
        return failure(failed, STATUS_NO_MEMORY, "the device is full");
    allocation_count++;
    return real_calls.allocate(base, size, device, failed);
}

static enum status counting_release(struct backend *base, uint8_t *device, struct error *failed)
{
    release_count++;
    return real_calls.release(base, device, failed);
}

void count_allocations(void)
{
    static struct backend_calls counting_calls;

    real_calls = counting_calls = *backend->calls;
    counting_calls.allocate = counting_allocate;
    counting_calls.release = counting_release;
    backend->calls = &counting_calls;
}

void unload(struct model *model)
{
    if (model->session)
        onnx_engine.unload(model->session);
    assert_works(real_calls.release(backend, model->device, &error));
    assert_int_equal(munmap(model->bundle, model->size), 0);
    free(model);
}

struct model *try_load(const char *name, uint64_t allowed_bytes)
{
    struct model *model = required(calloc(1, sizeof *model));
    char path[PATH_MAX];
    int fd = -1;

    (void)snprintf(path, sizeof path, "%s/%s.onnx", getenv("CUBATCH_TEST_MODELS"), name);
    assert_works(bundle_create(path, &fd, &model->size, &error));
    model->bundle = mmap(NULL, model->size, PROT_READ, MAP_PRIVATE, fd, 0);
    assert_true(model->bundle != MAP_FAILED && close(fd) == 0);
    assert_works(real_calls.allocate(backend, sizeof model->host, &model->device, &error));
    model->memory = (struct model_memory){allowed_bytes, 1, false};
    error.status = onnx_engine.load(runtime, model->bundle, model->size, &model->memory,
                                    &model->signature, &model->placement, &model->session, &error);
    assert_in_range(model->memory.held_bytes, 0, error.status ? 0 : allowed_bytes);
    return model;
}

struct model *load(const char *name, struct model_array in, struct model_array out)
{
    struct model *model = try_load(name, PLENTY);

    assert_works(error.status);
    model->batch = (struct model_batch){
        .shapes = {.has_batch_axis = true, .inputs = {in}},
        .wanted = 1,
        .outputs = {out},
    };
    return model;
}

void *input(struct model *model, unsigned item, unsigned port)
{
    return model->host.bytes[0][item][port] + (size_t)(item % 2 * 8);
}

void *output(struct model *model, unsigned item, unsigned port)
{
    return model->host.bytes[1][item][port] + (size_t)(item % 2 * 8);
}

static uint8_t *on_device(const struct model *model, const void *host)
{
    return model->device + ((const uint8_t *)host - (const uint8_t *)&model->host);
}

enum status run(struct model *model, unsigned count)
{
    struct model_batch *batch = &model->batch;
    struct error unused;

    batch->count = count;
    memset(model->host.bytes[1], POISON, sizeof model->host.bytes[1]);
    for (unsigned i = 0; i < count * PORTS; i++) {
        batch->items[i / PORTS].inputs[i % PORTS] =
            on_device(model, input(model, i / PORTS, i % PORTS));
        batch->items[i / PORTS].outputs[i % PORTS] =
            on_device(model, output(model, i / PORTS, i % PORTS));
    }
    /* With several outputs, the second item does without the first. */
    if (batch->wanted & (batch->wanted - 1))
        batch->items[1].outputs[0] = NULL;
    assert_false(real_calls.copy_now(backend, model->device, (uint8_t *)&model->host,
                                     sizeof model->host, &unused));

    const enum status status = onnx_engine.run(model->session, batch, &model->memory, &error);
    assert_false(real_calls.copy_now(backend, (uint8_t *)&model->host, model->device,
                                     sizeof model->host, &unused));
    assert_in_range(model->memory.held_bytes, 0, model->memory.allowed_bytes);
    for (unsigned i = 0; i < MODEL_ITEMS_MAX * PORTS; i++) {
        const unsigned item = i / PORTS;
        const unsigned port = i % PORTS;
        const bool is_written = !status && item < count && batch->wanted >> port & 1 &&
                                batch->items[item].outputs[port];

        assert_int_equal(
            ((uint8_t *)output(model, item,
                               port))[is_written ? model_array_bytes(&batch->outputs[port]) : 0],
            POISON);
    }
    return status;
}

void fill(struct model *model, unsigned count, unsigned length, unsigned seed)
{
    for (unsigned i = 0; i < count * length; i++)
        ((float *)input(model, i / length, 0))[i % length] = (float)((seed + 7 * i) % 23);
}

struct trial_outputs trial(struct model *model)
{
    struct trial_outputs answer;

    assert_works(
        onnx_engine.trial(model->session, &model->batch.shapes, &answer, &model->memory, &error));
    return answer;
}
