/* A pipeline's text. What parses is fitted to each format, and run if it is small. */
#include "kernels/pipeline/pipeline.h"

#include "tests/fuzz/fuzz.h"
#include "tests/support/reference.h"

static void try_format(const struct pipeline *pipeline, const char *text, enum format format)
{
    static const uint8_t pixels[7 * 5 * 3];
    const uint32_t width = format_infos[format].family == FAMILY_BYTES ? 0 : 7;
    struct shape shapes[PIPELINE_STEPS_MAX + 1];
    struct error error;
    bool runs = !pipeline->kernel_steps;

    if (shape_of_input(shapes, format, width, width ? 5 : 0, 0, 0, 24, &error) ||
        pipeline_shapes(pipeline, shapes, &error)) {
        require_sound(&error);
        return;
    }
    for (unsigned i = 0; i <= pipeline->step_count; i++)
        runs &= shapes[i].size <= 4 * KIB;

    uint8_t *output = runs ? reference_run(text, shapes, pixels, &shapes[1]) : NULL;
    require(output || !runs);
    free(output);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct pipeline pipeline;
    struct error error;

    require(text);
    if (pipeline_parse(&pipeline, text, &error))
        require_sound(&error);
    for (int format = 0; pipeline.step_count && format < FORMAT_COUNT; format++)
        try_format(&pipeline, text, (enum format)format);
    pipeline_clear(&pipeline);
    free(text);
    return 0;
}
