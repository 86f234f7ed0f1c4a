/* What a step provides, and the helpers that steps share. */
#ifndef KERNELS_STEPS_STEP_H
#define KERNELS_STEPS_STEP_H

#include "kernels/backend/cpu/vectors.h"
#include "kernels/backend/op.h"
#include "proto/bounds.h"
#include "proto/format.h"

#include <stddef.h>

#define STEP_ARGUMENTS_MAX 8U

/* Image kernels move single bytes, which is slow across the link, so only small images stay. */
#define IMAGE_IN_PLACE_BYTES (32 * KIB)

struct step_argument {
    const char *key; /* NULL for a bare value */
    const char *value;
};

struct step_arguments {
    struct step_argument items[STEP_ARGUMENTS_MAX];
    unsigned count;
};

/* An item at device addresses. A partial record goes to planes[0]. A step's second input is its
 * first's planes[1]. */
struct view {
    struct shape shape;
    uint8_t *planes[PLANES_MAX];
    uint64_t pitches[PLANES_MAX];
    void *state; /* a stateful step reads its input's, which is NULL at first, and writes its
                    output's */
};

struct row_choice;

struct step_kind {
    const char *name;
    bool takes_second;       /* input, of floats, as long as the first */
    bool needs_packed_input; /* one run of bytes, without padding */
    bool needs_packed_output;
    bool reads_floats;
    bool is_costly;         /* a byte may take it longer than the link takes */
    uint8_t alignment;      /* of its inputs and its output, where a sample's is not enough; or 0 */
    bool streams;           /* an item can be cut anywhere between samples, and done in pieces */
    uint8_t state_bytes;    /* that it keeps from frame to frame, for each sample */
    uint32_t partial_words; /* a multiple of 8, or 0 if it makes no record */
    uint64_t in_place_bytes; /* larger inputs and outputs are copied to and from the device */
    size_t parameters_size;
    size_t op_size; /* a multiple of 8 */

    /* `parameters` starts zeroed. The caller adds the step's name and usage to an error. */
    enum status (*parse)(void *parameters, const struct step_arguments *arguments,
                         struct error *error);
    enum status (*shape)(const void *parameters, const struct shape *in, struct shape *out,
                         struct error *error);
    /* May be NULL. Whether, of YUV, it reads only the luma, and does with it as with gray. */
    bool (*reads_only_luma)(const void *parameters);
    /* May be NULL. Whether it reads only some rows of its input; if so, which. */
    bool (*chooses_rows)(const void *parameters, const struct shape *in, struct row_choice *choice);
    /* Writes all of `op` but its header, and returns its number of tiles: at least 1. */
    uint64_t (*describe)(void *op, const void *parameters, const struct view *in,
                         const struct view *out);
    void (*run_on_cpu)(const void *op);

    /* For records. All zeros is the partial record of no bytes. `next` follows what `total` has. */
    void (*merge)(uint64_t *total, const uint64_t *next);
    /* Writes a result's fields, which start as zeros. Without it, the partial record is the output.
     */
    void (*finish)(const uint64_t *partial, uint64_t *record);
};

#define X(name, ...) extern const struct step_kind step_##name;
ALL_STEPS(X)
X(fused, )
#undef X

extern const struct step_kind *const step_kinds[STEP_COUNT];

/* An item with its planes one after another and no padding. */
struct view view_packed(const struct shape *shape, uint8_t *memory);

/* Appends an op to a launch whose table the host writes at `table`. */
void launch_append(struct launch *launch, uint8_t *table, const void *parameters,
                   const struct view *in, const struct view *out);

/* Steps that read a run of bytes once, in wide loads, are as fast in place as a copy would be. */
#define STREAM_IN_PLACE_BYTES (256 * KIB)

/* The parse of a step that takes no argument. */
enum status step_parse_nothing(void *parameters, const struct step_arguments *arguments,
                               struct error *error);

/* For a step's parse. `choices` ends with NULL. */
enum status step_parse_choice(const char *text, const char *const *choices, unsigned *index,
                              struct error *error);
enum status step_parse_size(const char *text, uint32_t *width, uint32_t *height,
                            struct error *error);
enum status step_parse_number(const char *text, double least, double most, bool whole,
                              double *number, struct error *error);
/* Accepts a bare value, which `what` describes, and after it `option` unless that is NULL. */
enum status step_check_arguments(const struct step_arguments *arguments, const char *what,
                                 const char *option, struct error *error);
enum status step_refuse_argument(const struct step_argument *argument, struct error *error);

/* For a step's shape: accepts gray, RGB and BGR, and YUV too if `yuv`. */
enum status step_require_image(const char *name, const struct shape *in, bool yuv,
                               struct error *error);

/* The same without YUV, for a step whose output is shaped as its input. */
enum status step_keep_image(const char *name, const struct shape *in, struct shape *out,
                            struct error *error);

/* Accepts f32, a float32 tensor, and plain bytes that are a whole number of floats. */
enum status step_require_floats(const struct shape *in, struct error *error);

/* Field by field. A struct that is built on the stack and copied stalls on its own stores. */
static inline void reduce_op_describe(struct reduce_op *op, const struct view *in,
                                      const struct view *out)
{
    op->in = in->planes[0];
    op->size = in->shape.size;
    op->partial = (void *)out->planes[0];
}

/* For a step's describe. They return the number of tiles. The second counts width in samples. */
uint64_t pixel_op_describe(struct pixel_op *op, const struct view *in, const struct view *out);
uint64_t sample_op_describe(struct pixel_op *op, const struct view *in, const struct view *out);

/* The rest of an image step's step_kind, where its calls have their fields' names. */
#define IMAGE_STEP_FIELDS(name)                                                                    \
    .in_place_bytes = IMAGE_IN_PLACE_BYTES, .op_size = sizeof(struct name##_op), .shape = shape,   \
    .describe = describe, .run_on_cpu = run_on_cpu

/* Defines run_on_cpu from NAME_sample. The op is copied, so that the compiler knows that writing
 * samples does not change it. */
#define EACH_SAMPLE_ON_CPU(name)                                                                   \
    VECTORISED static void run_on_cpu(const void *untyped)                                         \
    {                                                                                              \
        const struct name##_op op = *(const struct name##_op *)untyped;                            \
                                                                                                   \
        for (uint32_t y = 0; y < op.pixels.height; y++)                                            \
            for (uint32_t x = 0; x < op.pixels.width; x++)                                         \
                name##_sample(&op, x, y);                                                          \
    }

#endif
