/* One of a video's jobs, with a region for its packet and another for its results. */
#ifndef CLIENT_LIB_VIDEO_SLOT_H
#define CLIENT_LIB_VIDEO_SLOT_H

#include "client/lib/extension.h"
#include "client/lib/pipeline.h"

/* All zeros is a slot that has no memory yet. */
struct video_slot {
    struct region input; /* It has the room for the frame, the extension block and the packet. */
    struct region output;
    struct ring_job entry;
    uint64_t offsets[CUBATCH_RESULTS_MAX]; /* of the results in `output` */
    struct cubatch_result result;
};

/* What a job has besides its packet. A job that only asks for a frame repeats the last packet's. */
struct video_terms {
    struct encoded_extension extension;
    uint64_t seed_index; /* of the video's first frame */
    uint32_t deadline_ms;
    uint32_t time_limit_ms;
};

/* Writes the job and its entry. `result_bytes` has the room for each result. The caller does not
 * hold the connection's lock. */
enum status video_slot_fill(struct video_slot *slot, cubatch_pipeline *pipeline,
                            const struct cubatch_packet *packet, struct video_terms *terms,
                            const uint64_t *result_bytes, struct error *error);

/* These three are for a job that has finished. */
struct ring_frame video_slot_answer(const struct video_slot *slot);
const struct cubatch_layout *video_slot_layouts(const struct video_slot *slot);
const void *video_slot_result(const struct video_slot *slot, unsigned index);

void video_slot_clear(struct video_slot *slot, cubatch *gpu);

#endif
