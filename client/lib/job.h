/* Encodes the public struct cubatch_job as an entry of the ring. */
#ifndef CLIENT_LIB_JOB_H
#define CLIENT_LIB_JOB_H

#include "client/lib/pipeline.h"

/* The caller holds the connection's lock. Memory that is in no region becomes a span with a size
 * and no region. A launch gets one empty span, which launch_write fills in. The job's
 * extension is left to extension_encode. */
enum status job_encode(const cubatch *gpu, cubatch_pipeline *pipeline,
                       const struct cubatch_job *job, struct ring_job *entry, struct error *error);

enum status job_encode_output(const cubatch *gpu, const struct cubatch_output *output,
                              struct ring_span *span, struct error *error);

/* Returns whether the job's result in the ring will hold a record. job_encode has accepted it. */
static inline bool job_gives_record(const cubatch_pipeline *pipeline, const struct ring_job *entry)
{
    return !(entry->flags & (RING_COPY | RING_LAUNCH)) && pipeline->gives_record;
}

static inline bool output_is_given(const struct cubatch_output *output)
{
    return output->data || output->buffer || output->size;
}

/* Returns the address that the program gave for one of the entry's spans. */
const void *job_span_data(const struct cubatch_job *job, const struct ring_job *entry,
                          unsigned index);

static inline bool span_is_output(const struct ring_job *entry, unsigned index)
{
    return entry->output_spans && index == entry->input_spans;
}

/* Returns whether the span's memory is outside every region and buffer. */
static inline bool span_is_outside(const struct ring_span *span)
{
    return span->size && !span->region;
}

#endif
