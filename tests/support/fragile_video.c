/* The part of cubatchd-fragile that makes libavcodec crash on request. */
#include "kernels/engines/video/library.h"
#include "tests/support/playback.h"
#include "tests/support/wrap.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static __typeof__(avcodec_send_packet) *send_packet;

static int send_or_crash(AVCodecContext *context, const AVPacket *packet)
{
    if (packet && memmem(packet->data, (size_t)packet->size, FATAL_PACKET, strlen(FATAL_PACKET)))
        abort();
    return send_packet(context, packet);
}

static void intercept(void)
{
    send_packet = libav.avcodec_send_packet;
    libav.avcodec_send_packet = send_or_crash;
}

WRAPPED(enum status, libav_load, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const enum status status = __real_libav_load(error);

    if (!status && pthread_once(&once, intercept) != 0)
        abort();
    return status;
}
