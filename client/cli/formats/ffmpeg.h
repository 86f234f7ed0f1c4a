/* Loads FFmpeg's libraries at run time, and keeps their log away from standard error. Only the
 * files that need FFmpeg's headers include this. */
#ifndef CLIENT_CLI_FORMATS_FFMPEG_H
#define CLIENT_CLI_FORMATS_FFMPEG_H

#include "client/cli/errors.h"

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/imgutils.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>

/* clang-format off */
#define AVUTIL_CALLS(X) \
    X(av_dict_free) X(av_dict_set) X(av_frame_alloc) X(av_frame_free) X(av_frame_get_buffer) \
    X(av_frame_get_side_data) X(av_frame_unref) X(av_free) X(av_log_set_callback) X(av_malloc) \
    X(av_pix_fmt_desc_get) X(av_reduce) X(av_strerror)
#define AVCODEC_CALLS(X) \
    X(av_new_packet) X(av_packet_alloc) X(av_packet_free) X(avcodec_alloc_context3) \
    X(avcodec_find_decoder) X(avcodec_free_context) X(avcodec_get_name) X(avcodec_open2) \
    X(avcodec_parameters_to_context) X(avcodec_receive_frame) X(avcodec_send_packet)
#define AVFORMAT_CALLS(X) \
    X(av_find_input_format) X(av_probe_input_buffer2) X(av_read_frame) X(avformat_alloc_context) \
    X(avformat_close_input) X(avformat_find_stream_info) X(avformat_network_init) \
    X(avformat_open_input) X(avio_alloc_context) X(avio_closep) X(avio_context_free) X(avio_open2)
#define SWSCALE_CALLS(X) \
    X(sws_freeContext) X(sws_getCachedContext) X(sws_getCoefficients) X(sws_scale) \
    X(sws_setColorspaceDetails)

/* `av` has a pointer with the name and the type of each function. */
#define FFMPEG_POINTER(name) __typeof__(name) *(name);
extern struct ffmpeg_calls {
    AVUTIL_CALLS(FFMPEG_POINTER)
    AVCODEC_CALLS(FFMPEG_POINTER)
    AVFORMAT_CALLS(FFMPEG_POINTER)
    SWSCALE_CALLS(FFMPEG_POINTER)
} av;
/* clang-format on */

/* Fills in `av`. Any thread may call it, and only the first call does any work. */
bool ffmpeg_load(struct problem *problem);

/* The first error that one of FFmpeg's objects has logged. Start with zeros. */
struct ffmpeg_log {
    const void *object; /* If this is NULL, any object's error counts. */
    bool has_error;
    char text[256];
};

/* Until it is called with NULL, this thread's errors go to `log`. All other messages are dropped.
 */
void ffmpeg_capture(struct ffmpeg_log *log);

/* Returns the logged error, or else the text for `code`, which it keeps in `log`. */
const char *ffmpeg_explain(struct ffmpeg_log *log, int code);

#endif
