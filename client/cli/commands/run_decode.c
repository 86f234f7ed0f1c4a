#include "client/cli/commands/run_decode.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"
#define CACHE_BITS 8U

static bool reads_input(const char *chain)
{
    const char first = chain[strspn(chain, SPACES)];

    return first && first != '[';
}

/* Returns NULL after the last chain. */
static const char *next_chain(const char *chain)
{
    const char *end = strchr(chain, ';');

    return end ? end + 1 : NULL;
}

char *decode_prepend(const char *steps, const char *text)
{
    char label[32] = "[decoded]";
    const size_t length = strlen(text);
    size_t readers = 0;
    char *result = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&result, &size);

    if (!stream)
        return NULL;
    for (const char *chain = text; chain; chain = next_chain(chain))
        readers += reads_input(chain);
    /* The user's labels may have spaces inside their brackets, so the name alone is looked for. */
    for (unsigned number = 1; memmem(text, length, label + 1, strlen(label) - 2); number++)
        (void)snprintf(label, sizeof label, "[decoded%u]", number);

    bool written = readers == 1 || fprintf(stream, "%s%s;", steps, label) >= 0;
    for (const char *chain = text; chain; chain = next_chain(chain)) {
        if (reads_input(chain))
            written &= (readers == 1 ? fprintf(stream, "%s,", steps) : fputs(label, stream)) >= 0;
        written &= fprintf(stream, "%.*s", (int)strcspn(chain, ";") + 1, chain) >= 0;
    }
    if (fclose(stream) == 0 && written)
        return result;
    free(result);
    return NULL;
}

static size_t first_step_length(const char *text)
{
    return strcspn(text, ",;[");
}

void decode_find_codec(const char *text, char *codec, size_t capacity)
{
    static const char *const names[] = {"h264", "hevc",  "vp8",   "vp9",
                                        "av1",  "mjpeg", "mpeg2", "mpeg4"};

    text += strspn(text, SPACES);
    if (strncasecmp(text, "decode", strlen("decode")) != 0)
        return;
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        const char *found = strcasestr(text, names[i]);

        if (found && found < text + first_step_length(text))
            (void)snprintf(codec, capacity, "%s", names[i]);
    }
}

/* `written` is the user's own step, of `length` bytes. An option that it has is left out. */
static bool write_options(FILE *stream, const struct stream_settings *settings,
                          const struct video_info *video, const char *written, size_t length)
{
    static const char *const matrices[] = {
        [CUBATCH_BT601] = "bt601", [CUBATCH_BT709] = "bt709", [CUBATCH_BT2020] = "bt2020"};
    const struct orientation *upright = &video->orientation;
    const bool is_turned = memmem(written, length, "rotate", strlen("rotate")) ||
                           memmem(written, length, "flip", strlen("flip"));
    bool ok = true;

    if (upright->rotation && !is_turned)
        ok &= fprintf(stream, ":rotate=%u", upright->rotation) >= 0;
    if (upright->is_mirrored && !is_turned)
        ok &= fputs(":flip=h", stream) >= 0;
    if (settings->matrix >= 0 && !memmem(written, length, "matrix", strlen("matrix")))
        ok &= fprintf(stream, ":matrix=%s", matrices[settings->matrix]) >= 0;
    if (settings->range >= 0 && !memmem(written, length, "range", strlen("range")))
        ok &= fprintf(stream, ":range=%s", settings->range ? "full" : "limited") >= 0;
    return ok;
}

static bool complete_step(FILE *stream, const struct stream_settings *settings,
                          const struct video_info *video)
{
    const char *text = settings->pipeline;
    const size_t step = first_step_length(text);

    return fprintf(stream, "%.*s", (int)step, text) >= 0 &&
           write_options(stream, settings, video, text, step) && fputs(text + step, stream) >= 0;
}

char *decode_for_video(const struct stream_settings *settings, const struct video_info *video)
{
    const bool has_step = *settings->input.codec;
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);

    if (!stream)
        return NULL;

    bool written = has_step ? complete_step(stream, settings, video)
                            : fprintf(stream, "decode=%s", video->codec) >= 0 &&
                                  write_options(stream, settings, video, "", 0);
    written &= fclose(stream) == 0;
    if (written && has_step)
        return text;

    char *whole = written ? decode_prepend(text, settings->pipeline) : NULL;
    free(text);
    return whole;
}

/* A picture has one place here, and replaces whichever picture had that place before. */
static struct {
    pthread_mutex_t lock;
    struct entry {
        uint64_t key; /* This is 0 in an empty entry. */
        struct cubatch_layout layouts[CUBATCH_RESULTS_MAX];
    } entries[1U << CACHE_BITS];
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* A side has at most 21 bits. */
static uint64_t key_of(const struct cubatch_job *picture)
{
    return (uint64_t)(picture->format + 1) << 48 | (uint64_t)picture->width << 24 | picture->height;
}

static struct entry *entry_for(uint64_t key)
{
    /* This is Fibonacci hashing. */
    return &cache.entries[key * UINT64_C(0x9E3779B97F4A7C15) >> (64 - CACHE_BITS)];
}

bool decode_recall_layouts(const struct cubatch_job *picture, struct cubatch_layout *layouts,
                           size_t count)
{
    const struct entry *entry = entry_for(key_of(picture));

    pthread_mutex_lock(&cache.lock);
    const bool found = entry->key == key_of(picture);
    if (found)
        memcpy(layouts, entry->layouts, count * sizeof *layouts);
    pthread_mutex_unlock(&cache.lock);
    return found;
}

void decode_remember_layouts(const struct cubatch_job *picture,
                             const struct cubatch_layout *layouts, size_t count)
{
    struct entry *entry = entry_for(key_of(picture));

    pthread_mutex_lock(&cache.lock);
    entry->key = key_of(picture);
    memcpy(entry->layouts, layouts, count * sizeof *layouts);
    pthread_mutex_unlock(&cache.lock);
}
