#!/usr/bin/env bash
# Usage: check_api.sh COMPILER
#
# Compares kernels/engines/onnx/api.h with ONNX Runtime's own header. That is in the folder
# $CUBATCH_ONNXRUNTIME_INCLUDE, or else micromamba fetches it from conda-forge.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

folder=${CUBATCH_ONNXRUNTIME_INCLUDE:-$CUBATCH_BUILD/onnxruntime-cpp/include/onnxruntime/core/session}
if [[ ! -f $folder/onnxruntime_c_api.h ]] &&
    ! micromamba create --yes --quiet --no-deps --prefix "$CUBATCH_BUILD/onnxruntime-cpp" \
        --channel conda-forge 'onnxruntime-cpp=1.24.*=*cpu'; then
    echo "skipped: there is no onnxruntime_c_api.h: install micromamba, or set CUBATCH_ONNXRUNTIME_INCLUDE"
    exit 77
fi

"$1" -std=c11 -fsyntax-only -I"$root" -isystem "$folder" -x c - <<'END'
#include "kernels/engines/onnx/api.h"

#include <onnxruntime_c_api.h>

#define CHECK(condition, name) _Static_assert(condition, #name);
#define MEMBER_HAS_TYPE(type, name, wanted) _Generic(((type *)0)->name, wanted: 1, default: 0)
#define SAME_PLACE(ours, theirs, name) \
    CHECK(offsetof(struct ours, name) == offsetof(theirs, name), name)

#define CALL(index, result, name, ...) \
    CHECK(offsetof(OrtApi, name) == index * sizeof(void *), name) \
    CHECK(MEMBER_HAS_TYPE(OrtApi, name, result (*)(__VA_ARGS__)), name)
ORT_CALLS(CALL)

#define CONSTANT(name, value, original) CHECK(value == original, name)
ORT_CONSTANTS(CONSTANT)

CHECK(ORT_VERSION_WANTED <= ORT_API_VERSION, version)
SAME_PLACE(ort_api_base, OrtApiBase, GetApi)
SAME_PLACE(ort_api_base, OrtApiBase, GetVersionString)
SAME_PLACE(ort_allocator, OrtAllocator, version)
SAME_PLACE(ort_allocator, OrtAllocator, Alloc)
SAME_PLACE(ort_allocator, OrtAllocator, Free)
SAME_PLACE(ort_allocator, OrtAllocator, Info)
END
echo "api.h agrees with $folder/onnxruntime_c_api.h"
