/* Sends a video's packets to the daemon, and delivers each frame's results once and in order. If
 * the daemon restarts, the packets since the last keyframe are sent again. */
#ifndef CLIENT_CLI_COMMANDS_RUN_VIDEO_H
#define CLIENT_CLI_COMMANDS_RUN_VIDEO_H

#include "client/cli/commands/run_state.h"

enum video_outcome {
    VIDEO_DONE,
    VIDEO_FAILED,
    /* The daemon does not decode it, and `problem` says why. Nothing has been delivered, and the
     * packets are still in the input's log. */
    VIDEO_DECLINED,
};

/* Runs an input of the kind INPUT_PACKETS to its end. */
enum video_outcome video_run(struct stream *stream, struct problem *problem);

#endif
