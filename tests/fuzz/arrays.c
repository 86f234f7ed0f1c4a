/* A set of parameters with named arrays. Those that are accepted must lie in the item, and be the
 * same when they are written and read again. */
#include "proto/named_arrays.h"
#include "tests/fuzz/fuzz.h"

#define ITEM_BYTES 4096U

static void check_arrays(const struct named_arrays *arrays)
{
    char set[PARAMETER_TEXT_MAX + 1] = "";
    size_t length = 0;
    struct named_arrays again;
    struct error error;

    for (const struct named_array *array = arrays->arrays; array < arrays->arrays + arrays->count;
         array++)
        require(
            array->offset <= ITEM_BYTES && array->shape.size <= ITEM_BYTES - array->offset &&
            array->offset % type_infos[array->shape.type].bytes == 0 &&
            !named_array_append(set, &length, array->name, &array->shape, array->offset, &error));
    require(!named_arrays_read(&again, set, ITEM_BYTES, &error) && again.count == arrays->count);
    for (unsigned i = 0; i < again.count; i++) {
        const struct named_array *a = &arrays->arrays[i];
        const struct named_array *b = &again.arrays[i];

        require(strcmp(a->name, b->name) == 0 && a->offset == b->offset &&
                a->shape.type == b->shape.type && a->shape.rank == b->shape.rank &&
                memcmp(a->shape.dimensions, b->shape.dimensions, sizeof a->shape.dimensions) == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Writing may add a line break at the end. */
    const size_t length = min_u64(size, PARAMETER_TEXT_MAX - 1);
    char *set = calloc(length + 1, 1);
    struct named_arrays arrays;
    struct error error;

    require(set);
    memcpy(set, data, length);
    if (named_arrays_read(&arrays, set, ITEM_BYTES, &error))
        require_sound(&error);
    else
        check_arrays(&arrays);
    free(set);
    return 0;
}
