#!/usr/bin/env bash
# Usage: with_clips.sh FOLDER [COMMAND...]
#
# Makes the tests' clips in the folder, unless it has them, and runs the command with
# $CUBATCH_TEST_CLIPS set to it. Beside each clip, NAME.raw has the frames that ffmpeg decodes from it.
set -euo pipefail

export CUBATCH_TEST_CLIPS=$1
shift

# Usage: clip NAME SIZE PIXEL_FORMAT FRAMES [OPTION...]
clip() {
    ffmpeg -nostdin -v error -f lavfi -i "testsrc2=size=256x256,scale=$2,format=$3" -frames:v "$4" \
        -g 12 "${@:5}" "$1"
    ffmpeg -nostdin -v error -i "$1" -f rawvideo "$1.raw"
}

make_clips() {
    local x265=(-c:v libx265 -x265-params log-level=none:pools=none:keyint=12)
    local vpx=(-deadline realtime -cpu-used 8)

    clip h264.mp4 192x160 yuv420p 50 -c:v libx264 -x264-params open-gop=1:scenecut=0
    clip live.h264 192x160 yuv420p 50 -c:v libx264 -tune zerolatency -threads 1 -sc_threshold 0
    clip wide.h264 400x146 yuv420p 14 -c:v libx264 -colorspace bt709 -color_range pc
    clip hevc.mp4 192x160 yuv420p 50 "${x265[@]}"
    clip hevc10.mkv 192x160 yuv420p10le 14 "${x265[@]}" -colorspace bt2020nc
    clip h264_10.mkv 192x160 yuv420p10le 14 -c:v libx264
    clip h264_422.mkv 192x160 yuv422p 14 -c:v libx264
    clip h264_rgb.mkv 192x160 rgb24 14 -c:v libx264rgb
    clip vp8.webm 192x160 yuv420p 14 -c:v libvpx "${vpx[@]}"
    clip vp9.webm 192x160 yuv420p 50 -c:v libvpx-vp9 "${vpx[@]}"
    clip odd.webm 191x157 yuv420p 14 -c:v libvpx-vp9 "${vpx[@]}"
    clip av1.mkv 192x160 yuv420p 14 -c:v libaom-av1 -usage realtime -cpu-used 8
    clip mjpeg.avi 192x160 yuvj422p 14 -c:v mjpeg
    clip mpeg2.ts 192x160 yuv420p 30 -c:v mpeg2video -bf 2
    clip mpeg4.mp4 192x160 yuv420p 30 -c:v mpeg4 -bf 2
}

mkdir -p "$CUBATCH_TEST_CLIPS"
exec 9>"$CUBATCH_TEST_CLIPS.lock"
flock 9
if ! cmp -s "${BASH_SOURCE[0]}" "$CUBATCH_TEST_CLIPS/made_by"; then
    if [[ $(ffmpeg -v quiet -encoders 2>/dev/null) != *libx264* ]]; then
        echo "skipped: there is no ffmpeg with encoders: install the package ffmpeg"
        exit 77
    fi
    rm -f "$CUBATCH_TEST_CLIPS"/*
    (cd "$CUBATCH_TEST_CLIPS" && make_clips)
    cp "${BASH_SOURCE[0]}" "$CUBATCH_TEST_CLIPS/made_by"
fi
exec 9>&-
exec "$@"
