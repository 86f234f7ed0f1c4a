/* Turns the spans of a ring entry into references, checked against what the client owns. */
#ifndef DAEMON_WORKER_RUN_BIND_H
#define DAEMON_WORKER_RUN_BIND_H

#include "daemon/ipc/handles.h"
#include "daemon/worker/memory/region.h"
#include "proto/extension.h"

/* What one client's jobs may name. */
struct resource_table {
    struct handle_table pipelines; /* of struct open_pipeline */
    struct handle_table kernels;   /* of struct program */
    struct handle_table regions;
    struct handle_table buffers;
    struct handle_table slabs;
    struct image_limits images;
};

static inline bool span_fits(const struct ring_span *span, uint64_t size)
{
    return span->offset <= size && span->size <= size - span->offset;
}

/* The part of bind_span that deals with buffers, empty spans and errors. */
enum status bind_other_span(const struct resource_table *resources, const struct ring_span *span,
                            const char *role, struct memory_ref *ref, struct error *error);

/* Refers to the whole span. `role` names it in an error. */
static inline enum status bind_span(const struct resource_table *resources,
                                    const struct ring_span *span, const char *role,
                                    struct memory_ref *ref, struct error *error)
{
    struct region *region = handle_find(&resources->regions, span->region);

    *ref = (struct memory_ref){region, span->offset, span->pitch, 0, span->size, 0};
    if (region && region->usable && span_fits(span, region->size))
        return STATUS_OK;
    return bind_other_span(resources, span, role, ref, error);
}

/* A span that is exactly `items` runs of `length` bytes. */
static inline enum status bind_runs(const struct resource_table *resources,
                                    const struct ring_span *span, uint64_t length, const char *role,
                                    struct memory_ref *ref, struct error *error)
{
    const enum status status = bind_span(resources, span, role, ref, error);

    ref->pitch = ref->stride = length;
    return status;
}

/* Fills in a reference for each plane of `items` pictures. `spans` has one span, or one for each
 * plane. */
enum status bind_pictures(const struct resource_table *resources, const struct ring_span *spans,
                          unsigned span_count, const struct shape *shape, uint32_t items,
                          struct memory_ref *refs, struct error *error);

/* Reads the extension block of an entry that has one. */
enum status bind_extension(const struct resource_table *resources, const struct ring_job *entry,
                           struct memory_ref *block, struct extension *extension,
                           struct error *error);

/* Room for `items` results of that shape. `span` is NULL if the job gave none. */
enum status bind_output(const struct resource_table *resources, const struct ring_span *span,
                        const struct shape *shape, uint32_t items, struct memory_ref *ref,
                        struct error *error);

#endif
