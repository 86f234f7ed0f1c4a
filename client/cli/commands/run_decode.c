#include "client/cli/commands/run_decode.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
