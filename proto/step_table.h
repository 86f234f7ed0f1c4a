/* Every step, with how it is written and what it does. A row NAME stands for step_NAME in
 * kernels/steps/NAME.c and NAME_launch in NAME.cu. */
#ifndef PROTO_STEP_TABLE_H
#define PROTO_STEP_TABLE_H

// clang-format off
#define STEP_TABLE(X) \
    X(stats, "stats", "a record: count, min, max, sum and runs of the bytes") \
    X(histogram, "histogram", "a record: how often each byte occurs") \
    X(convert, "convert=rgb|bgr|gray", "changes the format; YUV needs it before other image steps") \
    X(resize, "resize=WxH[:linear|nearest|area]", "scales an image, by default with linear") \
    X(crop, "crop=WxH+X+Y", "cuts out a rectangle") \
    X(letterbox, "letterbox=WxH[:pad=114]", "scales to fit, keeps the aspect, and centres on pad") \
    X(blur, "blur=K[:sigma=S]", "Gaussian blur over K x K pixels; K is odd") \
    X(threshold, "threshold=T", "255 where a sample is above T, and otherwise 0") \
    X(dilate, "dilate=K", "the greatest of K x K pixels") \
    X(erode, "erode=K", "the least of K x K pixels") \
    X(diff, "diff", "the absolute difference from the frame before; zeros at first") \
    X(background, "background=ALPHA", "the absolute difference from a running average") \
    X(bbox, "bbox", "a record: nonzero, x, y, width and height of a gray image's set pixels") \
    X(tensor, "tensor[=f32|f16][:mean=R/G/B][:std=R/G/B]", "C x H x W floats: (v / 255 - mean) / std") \
    X(scale, "scale=A[:B]", "x * A + B, on float32") \
    X(add, "add", "adds a second input, on float32") \
    X(mul, "mul", "multiplies by a second input, on float32") \
    X(sum, "sum", "a record: the count and exact sum of float32")

/* With the one that runs a user's code: see kernels/steps/user/kernel.h. */
#define ALL_STEPS(X) \
    STEP_TABLE(X) \
    X(kernel, "kernel=NAME[:NUMBER]...[:out=BYTES|gray|rgb|bgr|f32][:size=WxH][:blocks=N]", \
      "runs a batched kernel of your own")
// clang-format on

enum step_id {
#define X(name, ...) STEP_##name,
    ALL_STEPS(X)
#undef X
    NAMED_STEP_COUNT,
    STEP_fused = NAMED_STEP_COUNT, /* no text names it: see kernels/steps/image/fused.h */
    STEP_COUNT
};

#endif
