#include "proto/model_bundle.h"

#include "proto/model/layout.h"
#include "proto/model/onnx.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define PADDING_BYTES_MAX (16 * KIB)

static int compare_name(const void *name, const void *file)
{
    return strcmp(name, ((const struct bundle_file *)file)->name);
}

static enum status check_weights(void *context, const char *name, uint64_t end, struct error *error)
{
    const struct bundle *bundle = context;
    const struct bundle_file *file =
        bsearch(name, bundle->files, bundle->file_count, sizeof *file, compare_name);

    if (!file)
        return failure(error, STATUS_BAD_MODEL,
                       "the model keeps weights in the file \"%.80s\", which did not come with it: "
                       "load the model by its path, or send a bundle",
                       name);
    if (end > file->size)
        return failure(error, STATUS_BAD_MODEL,
                       "the model's weights \"%.80s\" are %" PRIu64 " bytes, and it needs %" PRIu64
                       ": that file is cut short, or is another model's",
                       name, file->size, end);
    return STATUS_OK;
}

static bool read_row(struct bundle_file *file, const uint8_t *bytes, uint64_t size, uint64_t at)
{
    struct bundle_row row;

    memcpy(&row, bytes + at, sizeof row);
    if (row.offset % BUNDLE_ALIGNMENT || row.offset > size || row.size > size - row.offset ||
        row.name_offset >= size ||
        !memchr(bytes + row.name_offset, 0, min_u64(size - row.name_offset, WEIGHTS_NAME_MAX + 1)))
        return false;
    *file =
        (struct bundle_file){(const char *)bytes + row.name_offset, bytes + row.offset, row.size};
    return true;
}

static enum status read_table(struct bundle *bundle, const uint8_t *bytes, uint64_t size,
                              struct error *error)
{
    struct bundle_header header;

    memcpy(&header, bytes, sizeof header);
    if (header.file_count < 1 || header.file_count > MODEL_FILES_MAX ||
        header.table_offset > size ||
        header.file_count * sizeof(struct bundle_row) > size - header.table_offset)
        return failure(error, STATUS_BAD_MODEL,
                       "the bundle must hold a table of 1 to %u files, and does not",
                       MODEL_FILES_MAX);
    bundle->files = calloc(header.file_count, sizeof *bundle->files);
    if (!bundle->files)
        return failure_memory(error);
    bundle->file_count = (uint32_t)header.file_count;
    for (uint32_t i = 0; i < bundle->file_count; i++) {
        struct bundle_file *file = &bundle->files[i];

        if (!read_row(file, bytes, size, header.table_offset + i * sizeof(struct bundle_row)))
            return failure(error, STATUS_BAD_MODEL,
                           "file %" PRIu32 " of the bundle, or its name, is outside the bundle, or "
                           "the file does not start at a multiple of %u",
                           i, BUNDLE_ALIGNMENT);
        if (i ? strcmp(file[-1].name, file->name) >= 0 : *file->name != '\0')
            return failure(error, STATUS_BAD_MODEL,
                           "the bundle's names must differ and be sorted, and the first is empty");
        bundle->bytes = min_u64(bundle->bytes + file->size, size + 1);
    }
    /* Others who load the same files share this bundle, and pay for its size. */
    if (bundle->bytes > size || size - bundle->bytes > bundle->file_count * PADDING_BYTES_MAX)
        return failure(error, STATUS_BAD_MODEL,
                       "the bundle's files overlap, or it has over %u other bytes for each",
                       (unsigned)PADDING_BYTES_MAX);
    return STATUS_OK;
}

static enum status read_bare(struct bundle *bundle, const uint8_t *bytes, uint64_t size,
                             struct error *error)
{
    struct bundle_file *file = malloc(sizeof *file);

    if (!file)
        return failure_memory(error);
    *file = (struct bundle_file){"", bytes, size};
    *bundle = (struct bundle){1, file, size};
    return STATUS_OK;
}

enum status bundle_read(struct bundle *bundle, const uint8_t *bytes, uint64_t size,
                        struct error *error)
{
    enum status status = STATUS_OK;

    *bundle = (struct bundle){0};
    if (size >= sizeof(struct bundle_header) && memcmp(bytes, BUNDLE_MAGIC, 8) == 0)
        status = read_table(bundle, bytes, size, error);
    else
        status = read_bare(bundle, bytes, size, error);
    if (!status)
        status = onnx_find_weights(bundle->files[0].bytes, bundle->files[0].size, check_weights,
                                   bundle, error);
    if (status)
        bundle_clear(bundle);
    return status;
}

void bundle_clear(struct bundle *bundle)
{
    free(bundle->files);
    *bundle = (struct bundle){0};
}
