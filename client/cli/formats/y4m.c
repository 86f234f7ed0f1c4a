#include "client/cli/formats/y4m.h"

#include "client/cli/formats/frame.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define LINE_BYTES 4096

/* The variants of 420 differ only in where the chroma samples lie, which `convert` ignores. */
static enum cubatch_format find_format(const char *name)
{
    static const struct {
        const char *name;
        enum cubatch_format format;
    } spaces[] = {{"420", CUBATCH_I420},      {"420jpeg", CUBATCH_I420}, {"420mpeg2", CUBATCH_I420},
                  {"420paldv", CUBATCH_I420}, {"422", CUBATCH_I422},     {"444", CUBATCH_I444},
                  {"mono", CUBATCH_GRAY}};

    for (size_t i = 0; i < sizeof spaces / sizeof spaces[0]; i++)
        if (strcasecmp(name, spaces[i].name) == 0)
            return spaces[i].format;
    return CUBATCH_BYTES;
}

static bool parse_side(const struct source *source, const char *tag, uint32_t *side,
                       struct problem *problem)
{
    const char *digits = tag + 1;
    unsigned long value = digits[strspn(digits, "0123456789")] ? 0 : strtoul(digits, NULL, 10);

    if (value < 1 || value > SIDE_MAX)
        return fail(problem, "the header of %s has %.40s, but a side must be 1 to %u pixels",
                    source->name, tag, SIDE_MAX);
    *side = (uint32_t)value;
    return true;
}

static bool parse_tags(const struct source *source, char *tags, struct cubatch_job *job,
                       char rate[Y4M_RATE_BYTES], struct problem *problem)
{
    char *rest = NULL;

    for (char *tag = strtok_r(tags, " \r\n", &rest); tag; tag = strtok_r(NULL, " \r\n", &rest)) {
        if ((tag[0] == 'W' && !parse_side(source, tag, &job->width, problem)) ||
            (tag[0] == 'H' && !parse_side(source, tag, &job->height, problem)))
            return false;
        if (tag[0] == 'C' && !(job->format = find_format(tag + 1)))
            return fail(problem,
                        "%s is %.40s, and only 8-bit 420, 422, 444 and mono are read: have ffmpeg "
                        "convert it, with --decode",
                        source->name, tag);
        if (tag[0] == 'F' && tag[1] > '0' && !tag[1 + strspn(tag + 1, "0123456789:")] &&
            strlen(tag) <= Y4M_RATE_BYTES)
            (void)snprintf(rate, Y4M_RATE_BYTES, "%s", tag + 1);
        if (strcasecmp(tag, "XCOLORRANGE=FULL") == 0)
            job->range = CUBATCH_FULL_RANGE;
    }
    if (!job->width || !job->height)
        return fail(problem, "the header of %s gives no %s", source->name,
                    job->width ? "height" : "width");
    return true;
}

bool y4m_read_header(struct source *source, struct cubatch_job *job, char rate[Y4M_RATE_BYTES],
                     struct problem *problem)
{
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
    job->format = CUBATCH_I420;
    return parse_tags(source, line + strlen(Y4M_MAGIC), job, rate, problem);
}

bool y4m_read_marker(struct source *source, uint64_t number, bool *got, struct problem *problem)
{
    static const char marker[] = "FRAME";
    const size_t marker_length = sizeof marker - 1;
    char line[LINE_BYTES];
    size_t length = 0;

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
    *got = true;
    return true;
}
