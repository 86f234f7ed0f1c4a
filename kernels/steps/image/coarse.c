#include "kernels/steps/image/coarse.h"

#include "kernels/steps/image/area.h"
#include "kernels/steps/step.h"

/* A block takes this many rows at once, with a warp for each. */
#define BLOCK_ROWS 8U

static uint64_t work(const struct option_value *options, const struct shape *in,
                     const struct shape *out)
{
    (void)options, (void)out;
    return in->size;
}

static uint64_t describe(void *untyped, const struct option_value *options, const struct value *in,
                         const struct value *out)
{
    const uint64_t pixels = (uint64_t)out->shape->width * out->shape->height;
    struct coarse_op *op = untyped;

    (void)options;
    *op = (struct coarse_op){
        .tiles_a_pixel = min_u64(count_tiles(in->size / pixels, COARSE_TILE_BYTES),
                                 count_tiles(in->shape->height / out->shape->height, BLOCK_ROWS))};
    resize_describe(&op->resize, RESIZE_AREA, in, out);
    return op->tiles_a_pixel * pixel_op_count(&op->resize.pixels);
}

static void run_on_cpu(const void *op)
{
    area_run_on_cpu(op);
}

const struct step_kind step_coarse = {
    .spec = &resize_spec,
    .code = STEP_CODE(coarse),
    .in_place_bytes = IMAGE_IN_PLACE_BYTES,
    .speed = {3, 200},
    .work = work,
    .describe = describe,
};
