#include "daemon/worker/run/encoding.h"

#include "daemon/worker/run/batch.h"
#include "kernels/steps/image/encode.h"

static const struct plan_value *value_at(const struct job *job, unsigned index)
{
    return &job_plan_of(job, job->parts->next_item)->values[index];
}

const struct shape *encoding_picture(const struct job *job)
{
    const struct plan_node *node = job_holds_memory(job) ? phases_next_engine_node(job) : NULL;

    return node && node->kind->encodes ? &value_at(job, node->in)->shape : NULL;
}

struct engine_encoding encoding_begin(struct job *job)
{
    const struct plan_node *node = phases_next_engine_node(job);
    const struct memory_ref *output = job_ref_of(job, node->out);

    batch_note_writes(job);
    return (struct engine_encoding){
        .picture = encoding_picture(job),
        .pixels = slice_held_value(job, node->in, 0),
        .quality = (unsigned)node->options[ENCODE_QUALITY].number,
        .file = ref_address(output) + job->parts->next_item * output->stride,
        .room = value_at(job, node->out)->shape.size,
        .file_is_on_device = output->region->is_slab,
    };
}

void encoding_end(struct job *job, const struct engine_encoding *encoding)
{
    const unsigned result = value_at(job, phases_next_engine_node(job)->out)->result;

    job->parts->outcome.file_bytes[result] = encoding->file_bytes;
}
