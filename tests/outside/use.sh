#!/usr/bin/env bash
# Usage: tests/outside/use.sh PREFIX
#
# Uses an installed cubatch from outside the checkout: the main job, and programs in C and C++.
set -euo pipefail

prefix=$(realpath "$1")
work=$(mktemp -d)
cp "$(dirname "${BASH_SOURCE[0]}")"/{CMakeLists.txt,user.c} "$work"
cd "$work"
export CUBATCH_SOCKET=$work/socket PATH=$prefix/bin:$PATH

cubatchd --backend cpu &
daemon=$!
trap 'kill "$daemon"; wait "$daemon"; rm -r "$work"' EXIT
for ((i = 0; i < 600; i++)); do [[ -S socket ]] || sleep 0.1; done

# Two white frames, which must come out as 2 x 3 x 4 x 4 floats of 1.
head -c 128 /dev/zero | tr '\0' '\377' >cam.gray
cubatch run convert=rgb,resize=4x4,tensor cam.gray --size 8x8 -o '{name}.raw'
cubatch run sum cam.raw | grep '"count":96,"sum":96'

PKG_CONFIG_PATH=$(dirname "$(find "$prefix"/lib* -name cubatch.pc -print -quit)")
export PKG_CONFIG_PATH
read -ra flags < <(pkg-config --cflags --libs cubatch)
cc user.c "${flags[@]}" -o with_pc
c++ -x c++ user.c "${flags[@]}" -o with_pc_cpp
cmake -S . -B build -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build build >/dev/null
for program in ./with_pc ./with_pc_cpp build/from_c build/from_cpp; do
    LD_LIBRARY_PATH=$(pkg-config --variable=libdir cubatch) "$program"
    echo "$program ran a job"
done
