#include "tests/bench/nvdec.h"

#include "kernels/engines/video/device.h"
#include "tests/support/clip.h"

#include <dlfcn.h>
#include <libavcodec/avcodec.h>
#include <libavutil/hwcontext.h>
#include <string.h>

#define NON_BLOCKING_STREAM 1U

struct nvdec {
    struct clip clip;
    size_t sent;
    AVCodecContext *context;
    AVPacket *packet;
    AVFrame *frame;
};

static bool find_call(void *library, const char *name, void *pointer)
{
    void *address = library ? dlsym(library, name) : NULL;

    memcpy(pointer, &address, sizeof address);
    return address;
}

/* libavutil would make a second context, which a process with a session would pay for. */
static bool open_cuda(struct cuda_handles *handles)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int (*start)(unsigned) = NULL;
    int (*retain)(struct CUctx_st **, int) = NULL;
    int (*bind)(struct CUctx_st *) = NULL;
    int (*create)(struct CUstream_st **, unsigned) = NULL;

    return find_call(driver, "cuInit", &start) &&
           find_call(driver, "cuDevicePrimaryCtxRetain", &retain) &&
           find_call(driver, "cuCtxSetCurrent", &bind) &&
           find_call(driver, "cuStreamCreate", &create) && !start(0) &&
           !retain(&handles->context, 0) && !bind(handles->context) &&
           !create(&handles->stream, NON_BLOCKING_STREAM);
}

static bool open_decoder(struct nvdec *decoder, const char *path)
{
    AVCodecContext *context = decoder->context =
        avcodec_alloc_context3(avcodec_find_decoder(AV_CODEC_ID_H264));

    if (!context || !(decoder->packet = av_packet_alloc()) ||
        !(decoder->frame = av_frame_alloc()) ||
        !(context->hw_device_ctx = av_hwdevice_ctx_alloc(AV_HWDEVICE_TYPE_CUDA)))
        return false;
    context->thread_count = 1;
    return clip_read(&decoder->clip, path) &&
           open_cuda(((AVHWDeviceContext *)context->hw_device_ctx->data)->hwctx) &&
           av_hwdevice_ctx_init(context->hw_device_ctx) == 0 &&
           avcodec_open2(context, NULL, NULL) == 0;
}

struct nvdec *nvdec_open(const char *path)
{
    struct nvdec *decoder = calloc(1, sizeof *decoder);

    if (decoder && open_decoder(decoder, path))
        return decoder;
    free(decoder);
    return NULL;
}

bool nvdec_next(struct nvdec *decoder)
{
    const struct cubatch_packet *next =
        &decoder->clip.packets[decoder->sent++ % decoder->clip.count];

    decoder->packet->data = (uint8_t *)next->data;
    decoder->packet->size = (int)next->size;

    const bool works = avcodec_send_packet(decoder->context, decoder->packet) == 0 &&
                       avcodec_receive_frame(decoder->context, decoder->frame) == 0 &&
                       decoder->frame->format == AV_PIX_FMT_CUDA;
    av_frame_unref(decoder->frame);
    return works;
}
