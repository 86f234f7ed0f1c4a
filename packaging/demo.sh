#!/usr/bin/env bash
# Usage: packaging/demo.sh [--build DIRECTORY] [VIDEO]...
#
# Builds cubatch, starts a private daemon, and runs twelve video streams and a ragged batch through
# it at once, from separate processes. Without videos it makes its own. Any that is not y4m is
# decoded by ffmpeg, up to 300 frames. --build uses a build that exists, and installs nothing.
set -euo pipefail
# shellcheck source=packaging/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/prepare.sh"

streams=12
# Ending in stats turns each tensor into a line that can be compared.
pipeline=convert=rgb,resize=224x224,tensor,stats

build=
case ${1-} in
-h | --help)
    sed -n '2,6s/^# \?//p' "${BASH_SOURCE[0]}"
    exit 0
    ;;
--build)
    build=${2:?--build needs a directory}
    shift 2
    ;;
esac
for video; do
    [[ -f $video && -r $video ]] || die "cannot read $video"
    [[ ${video,,} == *.y4m ]] || need_program ffmpeg ffmpeg
done
if [[ -z $build ]]; then
    build=$root/build/demo
    need_build_tools
    install_missing || exit 1
    if has_gpu; then install_toolkit; fi
    build_in "$build" -DCUBATCH_TESTS=OFF -DCMAKE_CUDA_ARCHITECTURES="$(one_architecture)"
fi

work=$(mktemp -d /tmp/cubatch-demo-XXXXXX)
clean_up() {
    local running
    mapfile -t running < <(jobs -pr)
    ((${#running[@]} == 0)) || kill "${running[@]}" 2>/dev/null || true
    wait
    rm -rf "$work"
}
trap clean_up EXIT

start_daemon() { # BACKEND
    "$build/bin/cubatchd" --backend "$1" --socket "$work/$1.sock" &
    until "$build/bin/cubatch" --socket "$work/$1.sock" status >/dev/null 2>&1; do
        kill -0 $! 2>/dev/null || die "the daemon did not start"
        sleep 0.05
    done
}

make_video() { # WIDTH HEIGHT FRAMES
    local frame
    echo "YUV4MPEG2 W$1 H$2 F25:1 Ip C420jpeg"
    for ((frame = 0; frame < $3; frame++)); do
        echo FRAME
        head -c $(($1 * $2 + 2 * (($1 + 1) / 2) * (($2 + 1) / 2))) /dev/urandom
    done
}

videos=()
for video; do
    if [[ ${video,,} == *.y4m ]]; then
        videos+=("$video")
    else
        videos+=("$work/${#videos[@]}.y4m")
        ffmpeg -nostdin -v error -i "file:$video" -frames:v 300 -pix_fmt yuv420p "${videos[-1]}" ||
            die "ffmpeg cannot decode $video"
    fi
done
if (($# == 0)); then
    videos=("$work/0.y4m" "$work/1.y4m")
    make_video 640 360 100 >"${videos[0]}"
    make_video 353 289 100 >"${videos[1]}"
fi
((${#videos[@]} < streams)) || streams=${#videos[@]}

start_daemon auto
export CUBATCH_SOCKET=$work/auto.sock
echo "Running $pipeline in $streams processes, beside 1,000 ragged arrays"
clients=()
started_ns=$(date +%s%N)
for ((i = 0; i < streams; i++)); do
    "$build/bin/cubatch" run "$pipeline" "${videos[i % ${#videos[@]}]}" >"$work/$i.json" &
    clients+=($!)
done
"$build/examples/ragged_stats" >"$work/ragged.txt" || die "the ragged batch is wrong"
for client in "${clients[@]}"; do
    wait "$client" || die "a stream failed"
done
elapsed_ns=$(($(date +%s%N) - started_ns))
status=$("$build/bin/cubatch" status)

echo "Checking each video alone on the CPU"
start_daemon cpu
for ((i = 0; i < streams; i++)); do
    expected=$work/$((i % ${#videos[@]})).expected
    [[ -e $expected ]] ||
        "$build/bin/cubatch" --socket "$work/cpu.sock" run "$pipeline" "${videos[i]}" >"$expected"
    cmp -s "$expected" "$work/$i.json" || die "stream $i differs from the CPU's results"
done
frames=$(cat "$work"/*.json | wc -l)
((frames > 0)) || die "the videos have no frames"

echo
echo "$frames frames, each with the statistics that the CPU gets; $(tail -n 1 "$work/ragged.txt")"
echo "rate     $((frames * 1000000000 / elapsed_ns)) frames a second, with start-up and reading"
grep -E '^(backend|jobs|batches)' <<<"$status"
