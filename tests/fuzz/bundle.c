/* A model's bundle or a bare ONNX file, as the supervisor and the worker read it. */
#include "proto/model/onnx.h"
#include "proto/model_bundle.h"
#include "tests/fuzz/fuzz.h"

static enum status check_name(void *context, const char *name, uint64_t end, struct error *error)
{
    const struct bundle *bundle = context;
    uint32_t index = 1;

    (void)error;
    require(*name != '/' && strncmp(name, "../", 3) != 0 && !strstr(name, "/../"));
    while (index < bundle->file_count && strcmp(bundle->files[index].name, name) != 0)
        index++;
    require(index < bundle->file_count && end <= bundle->files[index].size);
    return STATUS_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bundle bundle;
    struct error error;

    if (bundle_read(&bundle, data, size, &error)) {
        require_sound(&error);
        return 0;
    }
    for (const struct bundle_file *file = bundle.files; file < bundle.files + bundle.file_count;
         file++)
        require(file->bytes >= data && file->bytes <= data + size &&
                file->size <= (uint64_t)(data + size - file->bytes) &&
                (file->bytes - data) % 64 == 0);
    require(bundle.bytes <= size && !onnx_find_weights(bundle.files[0].bytes, bundle.files[0].size,
                                                       check_name, &bundle, &error));
    bundle_clear(&bundle);
    return 0;
}
