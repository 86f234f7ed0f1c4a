#!/usr/bin/env bash
# Usage: packaging/demo.sh [--build DIRECTORY] [PHOTO | VIDEO]...
#
# Builds cubatch, starts a private daemon, and runs twelve video streams and a ragged batch through
# it at once, from separate processes. Without videos it makes its own. Then it classifies the
# photos, or a few of scikit-image's, with ResNet-18 from huggingface.co. The model and its Python
# packages go under build/.
# --build uses a build that exists, and installs nothing.
set -euo pipefail
# shellcheck source=packaging/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/prepare.sh"

streams=12
# Ending in stats turns each tensor into a line that can be compared.
pipeline=convert=rgb,resize=224x224,tensor,stats
classify=convert=rgb,resize=256:antialias,crop=224x224
classify+=,tensor:mean=0.485/0.456/0.406:std=0.229/0.224/0.225,model=resnet18,softmax,top=5
helper=$root/packaging/demo_photos.py
export PYTHONDONTWRITEBYTECODE=1 ORT_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_PROGRESS_BARS=1

# Sets $python and $onnxruntime, if one of these Pythons has the helper's packages.
find_python() { # PYTHON...
    for python; do
        onnxruntime=$("$python" "$helper" library 2>/dev/null) || continue
        if ! has_gpu || [[ -e $onnxruntime/libonnxruntime_providers_cuda.so ]]; then return 0; fi
    done
    python='' onnxruntime=''
    return 1
}

install_python() { # DIRECTORY
    local runtime=onnxruntime driver
    if has_gpu; then
        runtime='onnxruntime-gpu[cuda,cudnn]'
        # Later wheels need a driver for CUDA 13, which is release 580 or later.
        driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || true
        [[ ${driver%%.*} =~ ^[0-9]+$ ]] && ((${driver%%.*} < 580)) && runtime+='<1.27'
    fi
    python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    install_missing || return 1
    echo "Installing $runtime and the model's tools in $1"
    python3 -m venv "$1" &&
        "$1/bin/pip" install --quiet --disable-pip-version-check --retries 2 \
            "$runtime" huggingface_hub onnx pillow safetensors scikit-image
}

build=
case ${1-} in
-h | --help)
    sed -n '2,8s/^# \?//p' "${BASH_SOURCE[0]}"
    exit 0
    ;;
--build)
    build=${2:?--build needs a directory}
    shift 2
    ;;
esac
photos=()
given_videos=()
for file; do
    [[ -f $file && -r $file ]] || die "cannot read $file"
    case ${file,,} in
    *.jpg | *.jpeg | *.png | *.webp | *.bmp | *.tif | *.tiff) photos+=("$file") ;;
    *) given_videos+=("$file") ;;
    esac
done
set -- "${given_videos[@]}"
pythons=("$root/build/tools/bin/python" "$root/build/demo-tools/bin/python")
if [[ -z $build ]]; then
    build=$root/build/demo
    need_build_tools
    install_missing || exit 1
    if has_gpu; then install_toolkit; fi
    need_image_libraries
    need_video_libraries
    install_missing || true
    build_in "$build" -DCUBATCH_TESTS=OFF -DCMAKE_CUDA_ARCHITECTURES="$(one_architecture)"
    find_python "${pythons[@]}" ||
        { install_python "$root/build/demo-tools" && find_python "${pythons[1]}"; } || true
else
    find_python ${CUBATCH_TOOLS_PYTHON:+"$CUBATCH_TOOLS_PYTHON"} "${pythons[@]}" || true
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
    "$build/bin/cubatchd" --backend "$1" --socket "$work/$1.sock" \
        ${onnxruntime:+--onnxruntime "$onnxruntime"} &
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

videos=("$@")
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
agreement="each with the statistics that the CPU gets"
for ((i = 0; i < streams; i++)); do
    expected=$work/$((i % ${#videos[@]})).expected
    [[ -e $expected ]] ||
        "$build/bin/cubatch" --socket "$work/cpu.sock" run "$pipeline" "${videos[i]}" >"$expected"
    cmp -s "$expected" "$work/$i.json" && continue
    # For some codecs, and for damaged video, the GPU's decoder may give slightly different pixels.
    [[ ${videos[i % ${#videos[@]}],,} != *.y4m && $(wc -l <"$expected") == $(wc -l <"$work/$i.json") ]] ||
        die "stream $i differs from the CPU's results"
    agreement="as many as the CPU gets, but its decoder gives other pixels"
done
frames=$(cat "$work"/*.json | wc -l)
((frames > 0)) || die "the videos have no frames"

echo
echo "$frames frames, $agreement; $(tail -n 1 "$work/ragged.txt")"
echo "rate     $((frames * 1000000000 / elapsed_ns)) frames a second, with start-up and reading"
grep -E '^(backend|jobs|batches)' <<<"$status"

skip_photos() { # REASON
    echo "skipped: no photos were classified, because $1"
    exit 0
}

echo
[[ -n $python ]] || skip_photos "ONNX Runtime and the model's Python packages could not be had"
# The daemon's own checks say whether its libraries load.
checks=$("$build/bin/cubatch" doctor) || true
if grep -E '^(skipped|FAILED) +(jpeg|png|onnxruntime|onnx_cuda) ' <<<"$checks"; then
    skip_photos "the daemon cannot use the libraries above"
fi
if ((${#photos[@]} == 0)); then
    "$python" "$helper" photos "$work" || skip_photos "there are none"
    photos=("$work/photos")
fi
echo "Fetching ResNet-18 into $build/hub, unless it is there"
"$python" "$helper" fetch "$build/hub" "$work" || skip_photos "the model could not be fetched"
echo "cubatch run --model resnet18.onnx --labels labels.json $classify PHOTO..."
"$build/bin/cubatch" run --model "$work/resnet18.onnx" --labels "$work/labels.json" "$classify" \
    -- "${photos[@]}" >"$work/answers.jsonl" || die "a photo failed"
"$python" "$helper" check "$work" || die "an answer is wrong"
