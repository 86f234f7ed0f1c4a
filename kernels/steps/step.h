/* What a step provides, and the helpers that steps share. */
#ifndef KERNELS_STEPS_STEP_H
#define KERNELS_STEPS_STEP_H

#include "kernels/backend/cpu/vectors.h"
#include "kernels/backend/op.h"
#include "kernels/steps/draws.h"
#include "kernels/steps/passes.h"
#include "kernels/steps/points.h"
#include "kernels/steps/spec.h"

#include <stddef.h>

/* Image kernels move single bytes, which is slow across PCIe, so they use only small images where
 * those lie in host memory. */
#define IMAGE_IN_PLACE_BYTES (32 * KIB)
/* A step that reads a run of bytes once, in wide loads, is as fast in place as a copy would be. */
#define STREAM_IN_PLACE_BYTES (256 * KIB)

/* A run of bytes is cut only at multiples of this. */
#define RUN_UNIT_BYTES (64 * KIB)

/* The value of a size or a rectangle. For a lone side, the height is 0. */
struct rectangle {
    uint32_t width;
    uint32_t height;
    uint32_t x;
    uint32_t y;
    bool has_corner;
};

struct colours {
    float values[3];   /* red, green and blue */
    bool are_separate; /* Three were given, and not one for all. */
};

struct interval {
    double low;
    double high;
    bool is_pair; /* Two numbers were given, and not one for both ends. */
};

/* An option as it was read. Its type in the step's table says which member counts. */
struct option_value {
    union {
        struct {
            double number; /* For a choice, this is 0 unless a number was given in its place. */
            unsigned choice;
        };
        struct rectangle rectangle;
        struct colours colours;
        struct interval interval;
        struct points points;
        const char *name;
        const char *matrix; /* See matrix.h. */
    };
    bool is_given;
    uint8_t parameter; /* the index of the parameter that supplies it, plus 1; or 0 */
};

/* Some of a picture's rows, or of the units that a step counts. All zeros stands for every row. */
struct band {
    uint32_t top;
    uint32_t bottom;
};

/* A value in memory that the device can reach. For a record, planes[0] is the partial record. */
struct value {
    const struct shape *shape;
    uint64_t size; /* Use this and not the shape's: a step that streams may be given a piece. */
    uint8_t *planes[PLANES_MAX];
    uint64_t pitches[PLANES_MAX]; /* from row to row */
    uint64_t strides[PLANES_MAX]; /* from item to item of a stack */
    /* A step with state reads its input's, which is NULL for a first frame, and writes its
     * output's. The two may be the same memory. */
    void *state;
    uint8_t *workspace; /* of an output, for a step that asks for one; its contents are unknown */
    struct band band;   /* of an output: the rows to make, or for a record the rows to read */
    struct draws draws; /* of an output, for a random step. Every portion gets the same. */
};

/* About how long one unit of a step's work takes, in picoseconds: on an H100 with plenty to do, and
 * on one core. The worker corrects these figures by measuring, so a rough guess is enough. */
struct step_speed {
    float gpu_ps;
    float cpu_ps;
};

struct row_choice;

struct step_kind {
    const struct step_spec *spec;
    struct op_code code;

    bool takes_second;       /* The job's second input is floats, as long as this step's first. */
    bool needs_packed_input; /* It must be one run of bytes, without padding. */
    bool needs_packed_output;
    bool reads_floats;   /* It takes plain bytes as floats. */
    bool reads_axes;     /* Its result depends on an array's dimensions. */
    bool runs_user_code; /* Its ops go to a user's kernel, so it has no code of its own. */
    bool runs_on_engine; /* It has no op, and its values are packed in scratch. */
    bool runs_model;     /* Any other step that an engine runs decodes the job's file. */
    bool encodes;        /* Except this one: it makes a file, of at most its shape's size. */
    bool is_random;      /* Its result depends on the job's seed. */
    bool streams;        /* An item can be cut anywhere between elements, and done in pieces. */
    /* A portion of its work goes on from the one before, so an item's portions run in turn. */
    bool is_serial;
    uint8_t alignment;       /* of its input and output, if an element's size is not enough */
    uint8_t state_bytes;     /* what it keeps from frame to frame, for each sample */
    uint32_t partial_words;  /* the size of its partial record, a multiple of 8; or 0 */
    uint64_t in_place_bytes; /* Larger inputs and outputs are copied to and from the device. */
    struct step_speed speed;

    /* May be NULL. Refuses options that do not go together. */
    enum status (*check)(const struct option_value *options, struct error *error);
    /* Refuses an input that the step cannot take, or else says what it makes. `out` starts as a
     * copy of `in`, or as the step's record. It may be NULL if the step takes anything. */
    enum status (*shape)(const struct option_value *options, const struct shape *in,
                         struct shape *out, struct error *error);
    /* May be NULL. Names the step whose code does the work for these options. */
    enum step_id (*variant)(const struct option_value *options);
    /* May be NULL. Counts an item's units of work. Without it, a unit is a byte of the output, or
     * of the input if the step makes a record. */
    uint64_t (*work)(const struct option_value *options, const struct shape *in,
                     const struct shape *out);
    /* May be NULL. Counts the units that the output's band is in, if they are not the rows of a
     * picture. */
    uint32_t (*count_units)(const struct option_value *options, const struct shape *in,
                            const struct shape *out);
    /* May be NULL. The bytes of device memory that the step needs for one item while it runs. */
    uint64_t (*workspace_bytes)(const struct option_value *options, const struct shape *in);
    /* May be NULL. Whether the step reads only the luma of YUV, and treats that as gray. */
    bool (*reads_only_luma)(const struct option_value *options);
    /* May be NULL. Whether the step reads only some rows of its input, and if so, which. */
    bool (*chooses_rows)(const struct option_value *options, const struct shape *in,
                         const struct shape *out, struct row_choice *choice);
    /* Writes all of `op` but its header, and returns its number of tiles, which is at least 1.
     * `in` has a second value for a step that takes one. An op on pictures keeps to the output's
     * band. */
    uint64_t (*describe)(void *op, const struct option_value *options, const struct value *in,
                         const struct value *out);

    /* These two are for records. All zeros is the partial record of no data. */
    void (*merge)(uint64_t *total, const uint64_t *next); /* `next` is of the data that follows. */
    void (*finish)(const uint64_t *partial, uint64_t *record); /* It writes every field. */
};

#define X(name) extern const struct step_kind step_##name;
STEP_TABLE(X)
X(fused)
X(coarse)
X(antialias)
X(cubic)
X(decode_video)
#undef X

extern const struct step_kind *const step_kinds[STEP_COUNT];

/* For the last member of an op_code. */
#ifdef CUBATCH_HAVE_CUDA
#define ON_CUDA(code) (&(code))
#else
#define ON_CUDA(code) NULL
#endif

/* An item with its planes one after another, and no padding. */
struct value value_packed(const struct shape *shape, uint8_t *memory);
/* The same, but it sets only the shape, the size, and the planes that the item has. */
void value_set_packed(struct value *value, const struct shape *shape, uint8_t *memory);

/* Appends an op to a launch, whose table the host writes at `table`. */
static inline void launch_append(struct launch *launch, uint8_t *table,
                                 const struct step_kind *kind, const struct option_value *options,
                                 const struct value *in, const struct value *out)
{
    struct op_header *op = (void *)(table + launch->op_count++ * kind->code.op_size);
    const uint64_t tiles = kind->describe(op, options, in, out);

    op->first_tile = launch->tile_count;
    launch->tile_count += tiles;
}

/* Long work on one item is done in portions. These are units `first` to before `end`, of `total`.
 */
struct portion {
    uint32_t first;
    uint32_t end;
    uint32_t total;
};

/* How many units a step's work on one item has. They are rows, or runs of bytes. */
uint32_t step_count_units(const struct step_kind *kind, const struct option_value *options,
                          const struct shape *in, const struct shape *out);

/* Changes the values that `describe` is about to be given, so that its op does only that portion.
 */
void step_narrow(const struct step_kind *kind, struct portion portion, struct value in[2],
                 struct value *out);

/* For a step that works in passes. Gives the part of one pass that the output's band covers. */
struct pass_part step_pass_part(const struct value *out, unsigned pass);

/* For a step's `shape`. It accepts gray, RGB and BGR, and YUV too if `yuv` is set. */
enum status step_require_image(const char *name, const struct shape *in, bool yuv,
                               struct error *error);

/* Accepts any value of float32, and plain bytes that are a whole number of floats. */
enum status step_require_floats(const struct shape *in, struct error *error);

/* A picture made from `in`, which keeps in's transform. */
struct shape step_picture(const struct shape *in, enum format format, uint32_t width,
                          uint32_t height);

/* Gives `out` the transform and the source of `in`. */
void step_keep_source(struct shape *out, const struct shape *in);

/* Updates the transform of such a picture. Its point (x, y) shows the point
 * (x * scale_x + left, y * scale_y + top) of the step's input. */
void step_map_points(struct shape *out, double scale_x, double scale_y, double left, double top);

/* The same, where the point (x, y) shows (t[0] x + t[1] y + t[2], t[3] x + t[4] y + t[5]). */
void step_transform_points(struct shape *out, const double t[6]);

/* For a random step that moves pixels. A plan serves every draw, so it cannot have the transform.
 */
void step_forget_points(struct shape *out);

/* For the `shape` of a step that gives positions in the source picture. */
enum status step_require_points(const char *name, const struct shape *in, struct error *error);

/* This sets one field at a time, because copying a struct from the stack stalls on its stores. */
static inline void reduce_op_describe(struct reduce_op *op, const struct value *in,
                                      const struct value *out)
{
    op->in = in->planes[0];
    op->size = in->size;
    op->partial = (void *)out->planes[0];
}

/* For a step's `describe`. The second counts the width in samples, and returns the number of tiles
 * of spans. */
void pixel_op_describe(struct pixel_op *op, const struct value *in, const struct value *out);
uint64_t sample_op_describe(struct pixel_op *op, const struct value *in, const struct value *out);

/* The code of a step whose op, CPU loop and CUDA code have the usual names. */
#define STEP_CODE(name)                                                                            \
    {                                                                                              \
        sizeof(struct name##_op), run_on_cpu, ON_CUDA(name##_cuda)                                 \
    }

/* The rest of an image step's step_kind, if its functions have the usual names. */
#define IMAGE_STEP_FIELDS(name)                                                                    \
    .spec = &name##_spec, .code = STEP_CODE(name), .in_place_bytes = IMAGE_IN_PLACE_BYTES,         \
    .shape = shape, .describe = describe

/* Defines run_on_cpu from NAME_sample. The op is copied, so that the compiler knows that writing
 * samples does not change it. */
#define EACH_SAMPLE_ON_CPU(name)                                                                   \
    VECTORISED static void run_on_cpu(const void *untyped)                                         \
    {                                                                                              \
        const struct name##_op op = *(const struct name##_op *)untyped;                            \
                                                                                                   \
        for (uint32_t y = op.pixels.top; y < op.pixels.bottom; y++)                                \
            for (uint32_t x = 0; x < op.pixels.width; x++)                                         \
                name##_sample(&op, x, y);                                                          \
    }

#endif
