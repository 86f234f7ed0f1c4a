#include "tests/bench/camera_client.h"

#include "proto/util/clock.h"

#include <math.h>

#define CAMERA_PIPELINE                                                                            \
    "decode=h264,convert=gray,resize=480x270:area,mask=0/0/120/0/120/20/0/20,blur=5,"              \
    "background=0.05,threshold=25,dilate=3,boxes:min=20[motion];"                                  \
    "convert=rgb,resize=224x224,tensor=f16:mean=0.485/0.456/0.406:std=0.229/0.224/0.225,"          \
    "model=resnet,softmax,top=5[classes]"

/* The model's answer depends a little on the size of its batch. */
#define SCORE_TOLERANCE 0.1
/* The first batch of each size is slow, and so is making a decoder. */
#define WARM_UP_NS (5 * NS_PER_S)

bool camera_connect(struct camera_client *camera, const struct camera_load *load)
{
    cubatch_pipeline *pipeline = NULL;

    *camera = (struct camera_client){.load = load};
    if (cubatch_connect(load->socket, &camera->gpu) ||
        cubatch_pipeline_open(camera->gpu, CAMERA_PIPELINE, &pipeline) ||
        cubatch_video_open(pipeline, &camera->video))
        return load_failed("a camera", cubatch_last_error());
    return true;
}

static int send_next(struct camera_client *camera)
{
    struct cubatch_packet packet = camera->load->clip.packets[camera->sent % CAMERA_FRAMES];

    packet.time = (int64_t)camera->sent;

    const int status = cubatch_video_send(camera->video, &packet);
    camera->sent += !status;
    return status;
}

/* Gives the score of the next frame's best class. The picture always moves, so every frame after
 * the first few has boxes. */
static bool receive(struct camera_client *camera, double *score)
{
    const struct cubatch_frame *frame = NULL;
    struct cubatch_number boxes;
    struct cubatch_number best;

    if (cubatch_video_receive(camera->video, &frame, -1))
        return load_failed("a camera", cubatch_last_error());
    if (!frame || frame->status)
        return load_failed("a frame", frame ? frame->message : "it did not come");
    if (frame->time != (int64_t)camera->received++ || (frame->flags & CUBATCH_DAMAGED_FRAME))
        return load_failed("a frame", "it is out of order, or damaged");
    if (camera->load->needs_hardware && (frame->flags & CUBATCH_SOFTWARE_FRAME))
        return load_failed("a frame", "NVDEC did not decode it");
    if (cubatch_record_read("boxes", frame->results[0], "boxes", 0, &boxes) ||
        cubatch_record_read("top", frame->results[1], "top.score", 0, &best))
        return load_failed("a frame's records", cubatch_last_error());
    *score = best.value;
    return frame->time < 5 || boxes.as_unsigned || load_failed("a frame", "it has no motion");
}

static bool receive_and_check(struct camera_client *camera)
{
    const double expected = camera->load->best_scores[camera->received % CAMERA_FRAMES];
    double score = NAN;

    return receive(camera, &score) && (fabs(score - expected) <= SCORE_TOLERANCE ||
                                       load_failed("a frame", "its best class has another score"));
}

bool camera_play_one(struct camera_client *camera)
{
    return send_next(camera) ? load_failed("a packet", cubatch_last_error())
                             : receive_and_check(camera);
}

bool camera_learn_scores(struct camera_load *load)
{
    struct camera_client camera;
    bool works = camera_connect(&camera, load);

    for (unsigned i = 0; i < CAMERA_FRAMES && works; i++)
        works = send_next(&camera) ? load_failed("a packet", cubatch_last_error())
                                   : receive(&camera, &load->best_scores[i]);
    cubatch_video_close(camera.video);
    cubatch_close(camera.gpu);
    return works;
}

static bool play_ahead(struct camera_client *camera)
{
    int status = CUBATCH_OK;

    while (!status)
        status = send_next(camera);
    return status == CUBATCH_FULL ? receive_and_check(camera)
                                  : load_failed("a packet", cubatch_last_error());
}

bool load_camera(struct member *member, const void *context)
{
    static struct camera_client camera;
    const struct camera_load *load = context;
    const uint64_t warm_ns = clock_now_ns() + (load->quick ? 0 : WARM_UP_NS);
    bool works = camera_connect(&camera, load);

    do
        works = works && play_ahead(&camera);
    while (works && (clock_now_ns() < warm_ns || member_report(member, 1)));
    return works;
}
