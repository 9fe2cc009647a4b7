#!/usr/bin/env bash
# Sets up, builds, compiles an example config into the cache, runs it, and shows a second start hitting the cache.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

run_kiln() {
    echo "\$ kiln $*"
    "$build/bin/kiln" "$@"
}

install_build_packages
step "Building"
cmake -S . -B "$build"
cmake --build "$build" --target kiln_cli
install_nvrtc_if_missing "$build"

# A cache of its own, emptied each time, so that the first start really compiles.
demo=$build/demo
rm -rf "$demo"
mkdir "$demo"
export KILN_CACHE_DIR=$demo/cache
config=examples/hash_grid.json

step "What this machine has"
report=$(run_kiln doctor)
echo "$report"
target=()
if [[ $report != *$'\nGPU    ok '* ]]; then
    echo "There is no GPU, so the demo compiles for an H100 and runs on the CPU."
    target=(--arch sm_90)
fi

TIMEFORMAT='(%2R s)'
step "The first start compiles"
time run_kiln warm "$config" "${target[@]}"

step "Running the model on 256 points"
run_kiln infer "$config" --input examples/points.npy --output "$demo/colours.npy"

step "The second start hits the cache"
time run_kiln warm "$config" "${target[@]}"
