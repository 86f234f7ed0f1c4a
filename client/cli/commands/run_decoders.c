#include "client/cli/commands/run_decoders.h"

#include <pthread.h>

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    unsigned active; /* These files have a decoder, or are asking for one. */
    unsigned waiting;
    unsigned freed; /* This many of those that wait may try again. */
    uint64_t tries;
} files = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static void begin_try(struct decoder_claim *claim)
{
    *claim = (struct decoder_claim){files.active++ == 0, ++files.tries};
}

void decoders_enter(struct decoder_claim *claim)
{
    pthread_mutex_lock(&files.lock);
    begin_try(claim);
    pthread_mutex_unlock(&files.lock);
}

bool decoders_wait(struct decoder_claim *claim)
{
    pthread_mutex_lock(&files.lock);

    const bool had_rivals = !claim->was_alone || claim->tries != files.tries;
    if (had_rivals) {
        files.active--;
        files.waiting++;
        while (files.active && !files.freed)
            pthread_cond_wait(&files.changed, &files.lock);
        files.freed -= files.freed > 0;
        files.waiting--;
        begin_try(claim);
    }
    pthread_mutex_unlock(&files.lock);
    return had_rivals;
}

void decoders_leave(void)
{
    pthread_mutex_lock(&files.lock);
    files.active--;
    files.freed += files.freed < files.waiting;
    pthread_cond_broadcast(&files.changed);
    pthread_mutex_unlock(&files.lock);
}
