#!/usr/bin/env bash
# Usage: tests/run.sh [CTEST_OPTION]...
#
# Installs what is missing, builds in build/test, and runs every test: on CUDA too if there is a
# GPU. At the end it lists every test and case that skipped, with the reason.
set -euo pipefail
# shellcheck source=packaging/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../packaging/prepare.sh"

# The first Python with OpenCV, which the image steps are checked against.
find_python() {
    local python
    for python in python3 /usr/bin/python3; do
        "$python" -c 'import cv2, numpy' 2>/dev/null && command -v "$python" && return 0
    done
    return 1
}

need_build_tools
need_header cmocka.h libcmocka-dev
need_program pgrep procps
has_gpu || need_program ffmpeg ffmpeg # without these, their tests skip
has_gpu || need_program systemd-socket-activate systemd
has_gpu || need_program git git
has_gpu || python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
find_python >/dev/null || missing+=(python3-opencv python3-numpy)
install_missing || exit 1
if has_gpu; then install_toolkit; fi
python=$(find_python) || die "no Python can import OpenCV"

need_image_libraries
need_video_libraries
"$python" -c 'import PIL' 2>/dev/null || missing+=(python3-pil)
install_missing || echo "${0##*/}: the tests of images and video that need those will skip" >&2

tools=$root/build/tools/bin/python
if ! install_python_tools; then
    echo "${0##*/}: the Python package's tests will use what $python has" >&2
    tools=$python
fi

build=$root/build/test
build_in "$build" -DCUBATCH_TESTS=ON -DCUBATCH_WERROR="${CUBATCH_WERROR:-OFF}" \
    -DCUBATCH_PYTHON="$python" -DCUBATCH_TOOLS_PYTHON="$tools" \
    -DCMAKE_CUDA_ARCHITECTURES="$(one_architecture)"
exec "$python" "$root/tests/runner/run_ctest.py" "$build" "$@"
