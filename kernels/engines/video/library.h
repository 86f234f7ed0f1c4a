/* Loads libavcodec and libavutil, in the versions whose headers this was built with. */
#ifndef KERNELS_ENGINES_VIDEO_LIBRARY_H
#define KERNELS_ENGINES_VIDEO_LIBRARY_H

#include "proto/util/error.h"

#include <libavcodec/avcodec.h>
#include <libavcodec/bsf.h>
#include <libavutil/hwcontext.h>
#include <libavutil/pixdesc.h>

// clang-format off
#define LIBAV_CALLS(X) \
    X(av_bsf_alloc) X(av_bsf_free) X(av_bsf_get_by_name) X(av_bsf_init) X(av_bsf_receive_packet) \
    X(av_bsf_send_packet) X(av_buffer_pool_init) X(av_buffer_pool_uninit) X(av_buffer_unref) \
    X(av_frame_alloc) X(av_frame_free) X(av_frame_unref) X(av_hwdevice_ctx_alloc) \
    X(av_hwdevice_ctx_init) X(av_hwframe_ctx_init) X(av_log_set_level) \
    X(av_mallocz) X(av_new_packet) X(av_packet_alloc) X(av_packet_free) X(av_packet_unref) \
    X(av_pix_fmt_desc_get) X(avcodec_alloc_context3) X(avcodec_find_decoder) \
    X(avcodec_flush_buffers) X(avcodec_free_context) X(avcodec_open2) X(avcodec_receive_frame) \
    X(avcodec_send_packet) X(avcodec_get_hw_frames_parameters)
// clang-format on

extern struct libav {
#define X(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses): a declaration
    LIBAV_CALLS(X)
#undef X
} libav;

/* Fills in `libav`. It fails with STATUS_UNSUPPORTED and the package to install, and a later call
 * tries again. Any thread may call it. */
enum status libav_load(struct error *error);

#endif
