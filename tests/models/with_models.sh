#!/usr/bin/env bash
# Usage: with_models.sh COMMAND...
#
# Runs the command with $CUBATCH_TEST_MODELS set to a folder of make_models.py's models.
set -euo pipefail

if [[ -z ${CUBATCH_ONNXRUNTIME:-} ]]; then
    echo "skipped: there is no ONNX Runtime: install tests/requirements.txt, or set CUBATCH_ONNXRUNTIME"
    exit 77
fi
CUBATCH_TEST_MODELS=$(mktemp -d)
export CUBATCH_TEST_MODELS
trap 'rm -rf "$CUBATCH_TEST_MODELS"' EXIT
"${CUBATCH_TOOLS_PYTHON:-python3}" "$(dirname "${BASH_SOURCE[0]}")/make_models.py" "$CUBATCH_TEST_MODELS"
"$@"
