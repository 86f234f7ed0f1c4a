/* The loads of JPEG files that go through cubatch. */
#include "proto/util/clock.h"
#include "tests/bench/client.h"
#include "tests/bench/photos.h"

#include <string.h>

#define TENSOR_BYTES (PHOTO_VALUES * sizeof(uint16_t))
#define RECORD_BYTES 4096U
/* A member is warm when no result has been slow for this long, or else when its patience ends.
 * The warm-up runs twice, which gives the decoder's lanes time to start. */
#define STEADY_NS (1500 * NS_PER_MS)
#define WARM_UP_MAX_NS (10 * NS_PER_S)
#define SLOW_NS (100 * NS_PER_MS)

struct photo_client {
    struct client client;
    const struct photos *photos;
    unsigned first; /* Job i has the photo that comes i after this one. */
    uint64_t last_result_ns;
    uint64_t steady_since_ns;
    uint64_t warm_by_ns;
    struct stream *stream;
};

static unsigned photo_of(const struct photo_client *own, uint64_t job)
{
    return (own->first + (unsigned)job) % PHOTO_COUNT;
}

/* Each job's memory has its file, and then room for its output. */
static bool open_client(struct photo_client *own, const struct photo_load *load, unsigned index,
                        const char *pipeline, uint64_t out_bytes)
{
    *own =
        (struct photo_client){.photos = load->photos, .first = index * (load->through.depth | 1)};
    if (!client_open(&own->client, &load->through, pipeline, PHOTO_BYTES_MAX + out_bytes))
        return false;
    for (unsigned i = 0; i < own->client.depth; i++) {
        uint8_t *memory = own->client.memory + i * (PHOTO_BYTES_MAX + out_bytes);
        const size_t size = own->photos->sizes[load->tables][photo_of(own, i)];

        memcpy(memory, own->photos->files[load->tables][photo_of(own, i)], size);
        own->client.jobs[i] =
            (struct cubatch_job){.input = {{.data = memory, .size = size}},
                                 .output = {.data = memory + PHOTO_BYTES_MAX, .size = out_bytes}};
    }
    return true;
}

static bool is_warming_up(struct client *client)
{
    struct photo_client *own = (struct photo_client *)client;
    const uint64_t now_ns = clock_now_ns();

    if (now_ns - own->last_result_ns > SLOW_NS)
        own->steady_since_ns = now_ns;
    own->last_result_ns = now_ns;
    return !client->settings->quick && now_ns - own->steady_since_ns < STEADY_NS &&
           now_ns < own->warm_by_ns;
}

/* The first batch of each size is very slow, in a decoder and in a model. Starting and stopping
 * make batches of other sizes than the steady load does, so this does both twice. */
static bool warm_up(struct photo_client *own)
{
    bool right = true;

    own->client.goes_on = is_warming_up;
    own->warm_by_ns = clock_now_ns() + WARM_UP_MAX_NS;
    for (int i = 0; i < 2 && right; i++) {
        own->last_result_ns = 0;
        right = client_circulate(&own->client, NULL);
    }
    return right;
}

/* It also wipes each tensor, so that a later check cannot pass on this one's answer. */
static bool check_tensors(const struct photo_client *own)
{
    static uint16_t tensor[PHOTO_VALUES];

    for (unsigned i = 0; i < own->client.depth; i++) {
        const struct cubatch_output *out = &own->client.jobs[i].output;

        if (cubatch_buffer_download(own->client.gpu, out->buffer, out->offset, tensor, out->size))
            return load_failed("downloading", cubatch_last_error());
        if (!photos_check_tensor(own->photos, photo_of(own, i), tensor))
            return false;
        memset(tensor, 0xFF, sizeof tensor);
        if (cubatch_buffer_upload(own->client.gpu, out->buffer, out->offset, tensor, out->size))
            return load_failed("uploading", cubatch_last_error());
    }
    return true;
}

bool load_jpeg(struct member *member, const void *context)
{
    static struct photo_client own;
    struct client *client = &own.client;
    cubatch_buffer tensors = 0;

    if (!open_client(&own, context, member_index(member), JPEG_PIPELINE, 0))
        return false;
    if (cubatch_buffer_alloc(client->gpu, client->depth * TENSOR_BYTES, &tensors))
        return load_failed("setting up", cubatch_last_error());
    for (unsigned i = 0; i < client->depth; i++)
        client->jobs[i].output = (struct cubatch_output){
            .buffer = tensors, .offset = i * TENSOR_BYTES, .size = TENSOR_BYTES};
    return warm_up(&own) && check_tensors(&own) && client_circulate(client, member) &&
           check_tensors(&own);
}

static bool check_top(const struct client *client, const struct cubatch_result *result)
{
    const struct photo_client *own = (const struct photo_client *)client;
    void *record = client->jobs[result->tag].output.data;
    const bool right = photos_check_top(own->photos, photo_of(own, result->tag), record);

    /* So that the next round cannot pass on this one's answer. */
    memset(record, 0, RECORD_BYTES);
    return right;
}

static bool start_classifying(struct photo_client *own, const struct photo_load *load,
                              unsigned index)
{
    if (!open_client(own, load, index, CLASSIFY_PIPELINE, RECORD_BYTES))
        return false;
    own->client.check = check_top;
    return warm_up(own);
}

bool load_classify(struct member *member, const void *context)
{
    static struct photo_client own;

    return start_classifying(&own, context, member_index(member)) &&
           client_circulate(&own.client, member);
}

static bool is_streaming(struct client *client)
{
    struct stream *stream = ((struct photo_client *)client)->stream;

    stream_note_result(stream);
    return stream_goes_on(stream);
}

bool stream_classify(struct stream *stream, unsigned index, const void *context)
{
    static struct photo_client own;

    if (!start_classifying(&own, context, index))
        return false;
    own.stream = stream;
    own.client.goes_on = is_streaming;
    return client_circulate(&own.client, NULL);
}
