/* The extension block: what a job needs to say beyond its ring entry. It lies in a region, and an
 * entry with RING_EXTENDED names it in the span after its others. docs/protocol.md gives the same
 * layout in bytes.
 *
 * A block is a run of sections, each at most once and in any order. A later release adds new kinds
 * of section, and a daemon refuses a job with a kind that it does not know.
 */
#ifndef PROTO_EXTENSION_H
#define PROTO_EXTENSION_H

#include "proto/format.h"
#include "proto/packet.h"
#include "proto/seed.h"

/* A daemon that reads extension blocks lists this among the features in its reply to `attach`. */
#define EXTENSION_FEATURE "extension"

/* These numbers are part of the protocol. */
enum section_kind {
    SECTION_ARRAY = 1,      /* a uint32_t type and rank, and a uint64_t for each dimension */
    SECTION_STACK = 2,      /* a uint64_t count of items */
    SECTION_PARAMETERS = 3, /* a uint64_t count of sets, and then the sets */
    SECTION_OUTPUTS = 4,    /* a ring_span for each of the pipeline's results */
    SECTION_LAYOUTS = 5,    /* a ring_span, where the daemon writes ring_layouts */
    SECTION_PACKET = 6,     /* a ring_packet */
    SECTION_SEED = 7,       /* a struct seed */
    SECTION_KINDS
};

/* `size` bytes follow, and then padding to a multiple of 8. */
struct section_header {
    uint32_t kind;
    uint32_t size;
};

#define LAYOUT_SKIPPED 1U /* The step `when` skipped the result's chain. */

/* What one result turned out to be. Its output may have room for more. */
struct ring_layout {
    uint64_t size;
    uint32_t format;
    uint32_t type;
    uint32_t width;
    uint32_t height;
    uint32_t channels;
    uint32_t rank;
    uint64_t dimensions[RANK_MAX];
    double to_source[6];
    uint32_t flags;
    uint32_t reserved_word;
    uint64_t capacity; /* the described size if the pipeline has `when` or `encode`, or else 0 */
    uint64_t reserved[4];
};

static_assert(sizeof(struct ring_layout) == 192, "the protocol fixes the layout");

/* A set of parameters is text with a line "name=value" for each, and ends with a NUL. */
struct parameter_sets {
    const char *text; /* In a block that has been read, the client can still change this text. */
    uint64_t size;
    uint64_t count;
};

/* A block's contents. All zeros is an empty block. */
struct extension {
    bool has_array;
    uint32_t type;
    uint32_t rank;
    uint64_t dimensions[RANK_MAX];
    uint64_t stack; /* the number of items, or 0 if the job is not a stack */
    struct parameter_sets parameters;
    struct ring_span layouts;
    bool has_packet;
    struct ring_packet packet;
    bool has_seed;
    struct seed seed;
    uint32_t output_count;
    struct ring_span outputs[PIPELINE_RESULTS_MAX];
};

/* Reads and checks a block in memory that the client can still write. */
enum status extension_read(struct extension *extension, const uint8_t *block, uint64_t size,
                           struct error *error);

/* Returns the block's size. With a NULL `block` it only measures. */
uint64_t extension_write(const struct extension *extension, uint8_t *block);

/* Copies out the first set, and removes it from `sets`. */
enum status parameter_sets_take(struct parameter_sets *sets, char set[PARAMETER_TEXT_MAX + 1],
                                struct error *error);

/* Appends "name=value" to a set of `*length` bytes, unless that would not read back the same. */
enum status parameter_append(char set[PARAMETER_TEXT_MAX + 1], size_t *length, const char *name,
                             const char *value, struct error *error);

struct ring_layout layout_of_shape(const struct shape *shape);

/* For a pipeline with an array that may be null or has a size of its own. It refuses a job that has
 * room for fewer rows of layouts than it has items, unless its ring_result says all. */
enum status layouts_check_room(unsigned result_count, uint64_t item_count, uint64_t rows,
                               struct error *error);

#endif
