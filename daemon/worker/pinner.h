/* A thread that maps, pins and unpins regions, which takes far too long for the scheduler's. */
#ifndef DAEMON_WORKER_PINNER_H
#define DAEMON_WORKER_PINNER_H

#include "kernels/backend.h"
#include "proto/list.h"

#include <pthread.h>

struct client;

struct region {
    uint8_t *host;   /* NULL until it is mapped */
    uint8_t *device; /* NULL if it could not be pinned: jobs then copy all that they use */
    uint64_t size;
    uint64_t inode; /* equal for two regions that are the same memory */
    uint64_t handle;
    struct client *client;
    uint32_t users; /* the handle, each span of a job, and the pinner while it maps */
    bool usable;
    bool reply_when_mapped;
    bool reply_when_gone;
    /* For the pinner. */
    struct list link;
    int fd; /* open: to be mapped; -1: to be unmapped */
    struct error error;
};

struct pinner {
    struct backend *backend;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct list waiting;
    struct list finished;
    bool stopping;
    int done_fd; /* readable while there are finished regions */
};

enum status pinner_start(struct pinner *pinner, struct backend *backend, struct error *error);
void pinner_stop(struct pinner *pinner);

/* The region's mapping, descriptor and error are the pinner's until it comes back. */
void pinner_submit(struct pinner *pinner, struct region *region);

/* A finished region, or NULL. */
struct region *pinner_collect(struct pinner *pinner);

/* Gives up one use. After the last, the region goes to be unmapped. */
static inline void region_release(struct pinner *pinner, struct region *region)
{
    if (--region->users == 0)
        pinner_submit(pinner, region);
}

#endif
