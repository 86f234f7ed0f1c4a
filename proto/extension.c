#include "proto/extension.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define WORD_BYTES sizeof(uint64_t)

static const char *const section_names[SECTION_KINDS] = {[SECTION_ARRAY] = "array",
                                                         [SECTION_STACK] = "stack",
                                                         [SECTION_PARAMETERS] = "parameters",
                                                         [SECTION_OUTPUTS] = "outputs",
                                                         [SECTION_LAYOUTS] = "layouts",
                                                         [SECTION_PACKET] = "packet",
                                                         [SECTION_SEED] = "seed"};

/* The fence keeps the compiler from reading the client's memory again in place of the copy. */
static void copy_in(void *to, const uint8_t *from, size_t size)
{
    memcpy(to, from, size);
    atomic_signal_fence(memory_order_seq_cst);
}

/* Returns false if the section's size does not suit its kind. */
static bool read_section(struct extension *extension, struct section_header section,
                         const uint8_t *body)
{
    const uint64_t rest = section.size - WORD_BYTES;

    if (section.size < WORD_BYTES)
        return false;
    switch (section.kind) {
    case SECTION_ARRAY:
        extension->has_array = true;
        copy_in(&extension->type, body, sizeof(uint32_t));
        copy_in(&extension->rank, body + sizeof(uint32_t), sizeof(uint32_t));
        copy_in(extension->dimensions, body + WORD_BYTES,
                min_u64(rest, sizeof extension->dimensions));
        return rest == extension->rank * WORD_BYTES;
    case SECTION_STACK:
        copy_in(&extension->stack, body, WORD_BYTES);
        return rest == 0 && extension->stack > 0;
    case SECTION_PARAMETERS:
        extension->parameters = (struct parameter_sets){(const char *)body + WORD_BYTES, rest, 0};
        copy_in(&extension->parameters.count, body, WORD_BYTES);
        return extension->parameters.count > 0;
    case SECTION_OUTPUTS:
        extension->output_count = section.size / sizeof(struct ring_span);
        copy_in(extension->outputs, body, min_u64(section.size, sizeof extension->outputs));
        return section.size % sizeof(struct ring_span) == 0 &&
               extension->output_count <= PIPELINE_RESULTS_MAX;
    case SECTION_PACKET:
        extension->has_packet = true;
        copy_in(&extension->packet, body, min_u64(section.size, sizeof extension->packet));
        return section.size == sizeof extension->packet;
    case SECTION_SEED:
        extension->has_seed = true;
        copy_in(&extension->seed, body, min_u64(section.size, sizeof extension->seed));
        return section.size == sizeof extension->seed;
    default:
        copy_in(&extension->layouts, body, min_u64(section.size, sizeof extension->layouts));
        return section.size == sizeof extension->layouts;
    }
}

static enum status check_counts(const struct extension *extension, struct error *error)
{
    const uint64_t sets = extension->parameters.count;

    if (extension->stack > STACK_ITEMS_MAX)
        return failure(error, STATUS_LIMIT,
                       "the stack has %" PRIu64 " items, and the limit is %u: split it",
                       extension->stack, STACK_ITEMS_MAX);
    if (sets > 1 && sets != extension->stack)
        return failure(error, STATUS_BAD_ARGUMENT,
                       "the job has %" PRIu64 " sets of parameters for %" PRIu64
                       " items: give one set for all, or one for each",
                       sets, max_u64(extension->stack, 1));
    if (sets > PARAMETER_SETS_MAX)
        return failure(error, STATUS_LIMIT,
                       "the stack has %" PRIu64
                       " sets of parameters, and the limit is %u: split it",
                       sets, PARAMETER_SETS_MAX);
    return STATUS_OK;
}

enum status extension_read(struct extension *extension, const uint8_t *block, uint64_t size,
                           struct error *error)
{
    unsigned seen = 0;

    memset(extension, 0, offsetof(struct extension, outputs));
    if (size > EXTENSION_BYTES_MAX)
        return failure(error, STATUS_LIMIT,
                       "the extension block is %" PRIu64 " bytes, and the limit is %" PRIu64, size,
                       EXTENSION_BYTES_MAX);
    for (uint64_t at = 0; at < size;) {
        struct section_header section = {0};

        copy_in(&section, block + at, min_u64(size - at, sizeof section));
        at += sizeof section;
        if (at + section.size > size)
            return failure(error, STATUS_BAD_REQUEST, "the extension block ends within a section");
        if (section.kind == 0 || section.kind >= SECTION_KINDS)
            return failure(error, STATUS_BAD_REQUEST,
                           "the extension block has a section of unknown kind %" PRIu32
                           ": it may need a later daemon",
                           section.kind);
        if (seen >> section.kind & 1)
            return failure(error, STATUS_BAD_REQUEST, "the extension block has two %s sections",
                           section_names[section.kind]);
        if (!read_section(extension, section, block + at))
            return failure(error, STATUS_BAD_REQUEST,
                           "the extension block's %s section, of %" PRIu32
                           " bytes, has a wrong size or count",
                           section_names[section.kind], section.size);
        seen |= 1U << section.kind;
        at += round_up(section.size, WORD_BYTES);
    }
    return check_counts(extension, error);
}

/* A section's body is an optional first word, and then other bytes. Returns the section's end. */
static uint64_t put_section(uint8_t *block, uint64_t at, enum section_kind kind, const void *word,
                            const void *rest, uint64_t rest_size)
{
    const uint64_t word_size = word ? WORD_BYTES : 0;
    const struct section_header header = {kind, (uint32_t)(word_size + rest_size)};

    if (block) {
        memcpy(block + at, &header, sizeof header);
        if (word)
            memcpy(block + at + sizeof header, word, WORD_BYTES);
        if (rest_size)
            memcpy(block + at + sizeof header + word_size, rest, rest_size);
    }
    return at + sizeof header + word_size + round_up(rest_size, WORD_BYTES);
}

uint64_t extension_write(const struct extension *extension, uint8_t *block)
{
    const struct parameter_sets *sets = &extension->parameters;
    uint64_t at = 0;

    if (extension->has_array)
        at = put_section(block, at, SECTION_ARRAY, (uint32_t[]){extension->type, extension->rank},
                         extension->dimensions, extension->rank * WORD_BYTES);
    if (extension->stack)
        at = put_section(block, at, SECTION_STACK, &extension->stack, NULL, 0);
    if (extension->output_count)
        at = put_section(block, at, SECTION_OUTPUTS, NULL, extension->outputs,
                         extension->output_count * sizeof *extension->outputs);
    if (extension->layouts.size)
        at = put_section(block, at, SECTION_LAYOUTS, NULL, &extension->layouts,
                         sizeof extension->layouts);
    if (extension->has_packet)
        at = put_section(block, at, SECTION_PACKET, NULL, &extension->packet,
                         sizeof extension->packet);
    if (extension->has_seed)
        at = put_section(block, at, SECTION_SEED, NULL, &extension->seed, sizeof extension->seed);
    if (sets->count)
        at = put_section(block, at, SECTION_PARAMETERS, &sets->count, sets->text, sets->size);
    return at;
}

static enum status refuse_long_set(struct error *error)
{
    return failure(error, STATUS_LIMIT, "an item's parameters are longer than %u bytes",
                   PARAMETER_TEXT_MAX);
}

enum status parameter_sets_take(struct parameter_sets *sets, char set[PARAMETER_TEXT_MAX + 1],
                                struct error *error)
{
    const size_t length = strnlen(sets->text, min_u64(sets->size, PARAMETER_TEXT_MAX + 1));

    if (length > PARAMETER_TEXT_MAX)
        return refuse_long_set(error);
    if (length == sets->size)
        return failure(error, STATUS_BAD_REQUEST,
                       "the extension block's parameters end too soon: each set ends with a NUL");
    copy_in(set, (const uint8_t *)sets->text, length);
    set[length] = '\0';
    sets->text += length + 1;
    sets->size -= length + 1;
    sets->count--;
    /* A count that is too low would give the items the wrong sets. Padding with zeros is harmless.
     */
    if (sets->count == 0 && sets->size && *sets->text)
        return failure(error, STATUS_BAD_REQUEST,
                       "the extension block has more sets of parameters than its count says");
    return STATUS_OK;
}

enum status parameter_append(char set[PARAMETER_TEXT_MAX + 1], size_t *length, const char *name,
                             const char *value, struct error *error)
{
    if (strpbrk(name, "=\n") || strchr(value, '\n'))
        return failure(error, STATUS_BAD_ARGUMENT,
                       "parameter \"%.40s\" has a line break, or an = in its name", name);
    if (*length + strlen(name) + strlen(value) + 2 > PARAMETER_TEXT_MAX)
        return refuse_long_set(error);
    *length = (size_t)(stpcpy(stpcpy(stpcpy(stpcpy(set + *length, name), "="), value), "\n") - set);
    return STATUS_OK;
}

struct ring_layout layout_of_shape(const struct shape *shape)
{
    struct ring_layout layout = {.size = shape->size,
                                 .format = shape->format,
                                 .type = shape->type,
                                 .width = shape->width,
                                 .height = shape->height,
                                 .channels = shape->channels,
                                 .rank = shape->rank};

    memcpy(layout.dimensions, shape->dimensions, sizeof layout.dimensions);
    memcpy(layout.to_source, shape->to_source, sizeof layout.to_source);
    return layout;
}

enum status layouts_check_room(unsigned result_count, uint64_t item_count, uint64_t rows,
                               struct error *error)
{
    if (rows >= item_count || (result_count == 1 && item_count == 1))
        return STATUS_OK;
    return failure(error, STATUS_BAD_REQUEST,
                   "with when or encode, only the layouts say which bytes of an output are a "
                   "result: give the job room for %" PRIu64 ", one for each result of each item",
                   result_count * item_count);
}
