#include "y4m.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LINE_BYTES 4096
#define SIDE_MAX (1UL << 20)

/* The 420 kinds differ only in where chroma is sited, which `convert` does not use. */
static const struct colour_space {
    const char *name;
    enum cubatch_format format;
    unsigned chroma_planes;
    unsigned shift_x;
    unsigned shift_y;
} spaces[] = {
    {"420", CUBATCH_I420, 2, 1, 1},      {"420jpeg", CUBATCH_I420, 2, 1, 1},
    {"420mpeg2", CUBATCH_I420, 2, 1, 1}, {"420paldv", CUBATCH_I420, 2, 1, 1},
    {"422", CUBATCH_I422, 2, 1, 0},      {"444", CUBATCH_I444, 2, 0, 0},
    {"mono", CUBATCH_GRAY, 0, 0, 0},
};

static const struct colour_space *find_space(const char *name)
{
    for (size_t i = 0; i < sizeof spaces / sizeof spaces[0]; i++)
        if (strcasecmp(name, spaces[i].name) == 0)
            return &spaces[i];
    return NULL;
}

static bool parse_side(const struct source *source, const char *tag, uint32_t *side,
                       struct problem *problem)
{
    const char *digits = tag + 1;
    unsigned long value = digits[strspn(digits, "0123456789")] ? 0 : strtoul(digits, NULL, 10);

    if (value < 1 || value > SIDE_MAX)
        return fail(problem, "the header of %s has %.40s, but a side must be 1 to %lu pixels",
                    source->name, tag, SIDE_MAX);
    *side = (uint32_t)value;
    return true;
}

static bool parse_tags(const struct source *source, char *tags, struct cubatch_job *job,
                       const struct colour_space **space, struct problem *problem)
{
    char *rest = NULL;

    for (char *tag = strtok_r(tags, " \r\n", &rest); tag; tag = strtok_r(NULL, " \r\n", &rest)) {
        if ((tag[0] == 'W' && !parse_side(source, tag, &job->width, problem)) ||
            (tag[0] == 'H' && !parse_side(source, tag, &job->height, problem)))
            return false;
        if (tag[0] == 'C' && !(*space = find_space(tag + 1)))
            return fail(problem,
                        "%s is %.40s, and only 8-bit 420, 422, 444 and mono are read: convert it, "
                        "as with ffmpeg -pix_fmt yuv420p",
                        source->name, tag);
        if (strcasecmp(tag, "XCOLORRANGE=FULL") == 0)
            job->range = CUBATCH_FULL_RANGE;
    }
    if (!job->width || !job->height)
        return fail(problem, "the header of %s gives no %s", source->name,
                    job->width ? "height" : "width");
    return true;
}

bool y4m_read_header(struct source *source, struct cubatch_job *job, uint64_t *frame_bytes,
                     struct problem *problem)
{
    const struct colour_space *space = &spaces[0];
    char line[LINE_BYTES];
    size_t length = 0;

    if (!source_read_line(source, line, sizeof line, &length, problem))
        return false;
    if (strncmp(line, Y4M_MAGIC, strlen(Y4M_MAGIC)) != 0)
        return fail(problem, "%s is not a y4m video: it %s", source->name,
                    length ? "does not start with YUV4MPEG2" : "is empty");
    if (line[length - 1] != '\n' || strlen(line) != length)
        return fail(problem, "the header of %s is %s", source->name,
                    source->at_end ? "cut short" : "not a line of text");
    if (!parse_tags(source, line + strlen(Y4M_MAGIC), job, &space, problem))
        return false;

    const uint64_t chroma_width = (job->width + space->shift_x) >> space->shift_x;
    const uint64_t chroma_height = (job->height + space->shift_y) >> space->shift_y;
    job->format = space->format;
    *frame_bytes =
        (uint64_t)job->width * job->height + space->chroma_planes * chroma_width * chroma_height;
    return true;
}

bool y4m_read_frame(struct source *source, uint64_t number, void *data, uint64_t frame_bytes,
                    bool *got, struct problem *problem)
{
    static const char marker[] = "FRAME";
    const size_t marker_length = sizeof marker - 1;
    char line[LINE_BYTES];
    size_t length = 0;
    uint64_t count = 0;

    *got = false;
    if (!source_read_line(source, line, sizeof line, &length, problem))
        return false;
    if (length == 0)
        return true;

    const bool whole = line[length - 1] == '\n';
    if (memcmp(line, marker, length < marker_length ? length : marker_length) != 0 ||
        (!whole && !source->at_end))
        return fail(problem,
                    "frame %" PRIu64
                    " of %s does not start with FRAME: the file is damaged, or its "
                    "header gives the wrong size",
                    number, source->name);
    /* A file smaller than one frame is given no memory for it, whatever its header says. */
    if (source->is_file && source->size < frame_bytes)
        count = source_bytes_left(source);
    else if (whole && !source_read(source, data, frame_bytes, &count, problem))
        return false;
    if (count < frame_bytes)
        return fail(problem,
                    "frame %" PRIu64 " of %s is cut short: %" PRIu64 " of %" PRIu64 " bytes",
                    number, source->name, count, frame_bytes);
    *got = true;
    return true;
}
