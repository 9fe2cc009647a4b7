#!/usr/bin/env bash
# Sets up, builds, fits a photo or a test picture, writes the result, and shows a second start hitting the cache.
# usage: tools/demo.sh [photo]
set -euo pipefail
if (($# > 1)) || [[ $# == 1 && ! -f $1 ]]; then
    echo "usage: tools/demo.sh [photo], where the photo is a PNG, JPEG, .hdr or .exr file" >&2
    exit 2
fi
photo=${1:+$(realpath -- "$1")}
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

run_kiln() {
    echo "\$ kiln $*"
    "$build/bin/kiln" "$@"
}

install_build_packages
step "Building"
cmake -S . -B "$build"
cmake --build "$build" --target kiln_cli test_picture
install_nvrtc_if_missing "$build"

# A cache of its own, emptied each time, so that the first start really compiles.
demo=$build/demo
export KILN_CACHE_DIR=$demo/cache
rm -rf "$KILN_CACHE_DIR"
mkdir -p "$demo"
config=examples/hash_grid.json
if [[ -z $photo ]]; then
    photo=$demo/test_picture.png
    "$build/bin/test_picture" "$photo"
fi

step "What this machine has"
report=$(run_kiln doctor)
echo "$report"
target=() effort=()
if [[ $report != *$'\nGPU    ok '* ]]; then
    echo "There is no GPU, so the demo compiles for an H100 and fits a small copy of the picture on the CPU."
    target=(--arch sm_90) effort=(--max-side 512 --steps 500)
fi

TIMEFORMAT='(%2R s)'
step "The first start compiles"
time run_kiln warm "$config" --passes infer,train "${target[@]}"

step "Fitting $photo"
time run_kiln fit "$config" --image "$photo" "${effort[@]}" --render "$demo/fit.png" --save "$demo/fit.safetensors"

step "The second start hits the cache"
time run_kiln warm "$config" --passes infer,train "${target[@]}"

step "The result is $demo/fit.png"
