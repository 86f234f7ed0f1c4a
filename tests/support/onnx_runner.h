/* Loads a model of tests/models/make_models.py into the ONNX engine, and runs batches on it. */
#ifndef TESTS_SUPPORT_ONNX_RUNNER_H
#define TESTS_SUPPORT_ONNX_RUNNER_H

#include "tests/support/onnx_fixture.h"

#define PLENTY (4 * GIB)
#define SLOT_BYTES 256U
#define PORTS 3U

#define assert_works(call) assert_string_equal((call) ? error.message : "", "")
#define ARRAY(element, ...)                                                                        \
    ((struct model_array){TYPE_##element, COUNT(((uint64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

/* The host's copy of the items. Each array starts 8 bytes into its slot if its item is odd. */
struct slots {
    _Alignas(16) uint8_t bytes[2][MODEL_ITEMS_MAX][PORTS][SLOT_BYTES];
};

struct model {
    struct model_session *session;
    struct model_memory memory;
    struct model_signature signature;
    struct model_placement placement;
    struct model_batch batch;
    struct slots host;
    uint8_t *device;
    uint8_t *bundle;
    uint64_t size;
};

extern _Thread_local struct error error;

/* After count_allocations, the engine's allocations are counted, and fail while `device_is_full`.
 */
extern _Atomic uint64_t allocation_count;
extern _Atomic uint64_t release_count;
extern _Atomic bool device_is_full;
void count_allocations(void);

/* Leaves the load's outcome in `error`. The caller unloads the model even if the load failed. */
struct model *try_load(const char *name, uint64_t allowed_bytes);
/* Loads a model that has one input and one output, with a batch axis. */
struct model *load(const char *name, struct model_array in, struct model_array out);
void unload(struct model *model);

/* These two return the host's copy of an item's array. */
void *input(struct model *model, unsigned item, unsigned port);
void *output(struct model *model, unsigned item, unsigned port);
/* Puts `length` floats in the first input of `count` items. */
void fill(struct model *model, unsigned count, unsigned length, unsigned seed);

/* Runs `count` items. It checks the memory limit, and that nothing is written but the outputs of a
 * run that works. */
enum status run(struct model *model, unsigned count);
struct trial_outputs trial(struct model *model);

#endif
