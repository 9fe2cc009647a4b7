#!/usr/bin/env bash
# Sets up, builds with warnings as errors, runs the tests, and lints. See --help.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

usage() {
    cat <<'END'
usage: tools/test.sh [--full] [--lint-only | --no-lint]

By default GCC runs every test, with NVRTC 12.0 and 13.0. Clang builds everything and runs the host code's tests.
  --full       Run every test with both compilers, NVRTC 12.0, 12.9 and 13.0, and more configs.
  --lint-only  Only run clang-format, clang-tidy, ruff, mypy and shellcheck.
  --no-lint    Only build and test.
KILN_BUILD_DIR names the build folder (default: build).
END
}

wheels=$build/wheels
jobs=$CMAKE_BUILD_PARALLEL_LEVEL
export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}
full=false run_tests=true run_lint=true
for argument in "$@"; do
    case $argument in
        --full) full=true ;;
        --lint-only) run_tests=false ;;
        --no-lint) run_lint=false ;;
        -h | --help) usage; exit 0 ;;
        *) usage >&2; exit 2 ;;
    esac
done
if ! $run_tests && ! $run_lint; then usage >&2; exit 2; fi

# Kernels do not depend on which compiler built kiln, so the builds share what they compile.
export KILN_TEST_CACHE=$build/test-cache

nvrtc_versions=(12.0.76 13.0.88)
# GCC's build runs the long tests, which need some optimisation. Clang's is there for its diagnostics.
declare -A optimisation=([g++]=-O1 [clang++]=-O0)
# These spend their time in the emulator or in NVRTC, where a second host compiler shows nothing new.
left_to_gcc='|model|training|optimizer|io|cli|.*_gpu'
if $full; then
    optimisation=([g++]=-O3 [clang++]=-O1)
    left_to_gcc=
    nvrtc_versions=(12.0.76 12.9.86 13.0.88)
    export KILN_TEST_FULL=1
fi

# Each compiler builds in a folder of its own, named after it.
configure() {
    step "Configuring for $1"
    cmake -S . -B "$build/$1" -DCMAKE_CXX_COMPILER="$1" -DKILN_WERROR=ON -DPython3_EXECUTABLE="$venv/bin/python" \
        -DCMAKE_INCLUDE_PATH="$headers" -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS="${optimisation[$1]}"
}

run_ctest() {
    ctest --test-dir "$build/$1" --parallel "$jobs" --output-on-failure --no-tests=error "${@:2}"
}

# Leaves out the test that builds cubins for every architecture, which test_each_nvrtc runs, and any that $2 adds.
build_and_test() {
    configure "$1"
    step "Building with $1"
    cmake --build "$build/$1"
    install_nvrtc_if_missing "$build/$1"
    step "Testing the $1 build"
    run_ctest "$1" --exclude-regex "^(compile${2-})\$"
}

test_each_nvrtc() {
    local version library
    for version in "${nvrtc_versions[@]}"; do
        library=("$wheels/$version"/nvidia/*/lib/libnvrtc.so."${version%%.*}")
        step "Testing the $1 build with NVRTC $version"
        KILN_NVRTC=${library[0]} run_ctest "$1" --tests-regex '^(compile|jit)$'
    done
}

# Runs a command on the project's files with the given endings.
on_files() {
    find .ci examples include kernels src tests tools -type f -regextype posix-extended -regex ".*($1)" -print0 |
        xargs -0 "${@:2}"
}

lint() {
    install_packages clang-tidy:clang-tidy shellcheck:shellcheck
    # Each release of clang-format lays code out a little differently.
    local clang_format=clang-format-14
    if ! command -v $clang_format >/dev/null; then
        pip_install clang-format==14.0.6
        clang_format=$venv/bin/clang-format
    fi
    step "clang-format, shellcheck, ruff and mypy"
    on_files '\.(cpp|hpp|cu|cuh)' "$clang_format" --dry-run --Werror
    on_files '\.sh|\.ci/run' shellcheck --external-sources
    on_files '\.py' "$venv/bin/ruff" check --no-cache
    on_files '\.py' "$venv/bin/ruff" format --no-cache --check
    on_files '\.py' "$venv/bin/mypy" --strict --cache-dir "$build/mypy"

    # The sources include generated files.
    $run_tests || { configure clang++ && cmake --build "$build/clang++" --target kiln_codegen kiln_sampling; }
    step "clang-tidy"
    "$venv/bin/python" tools/tidy.py "$build/clang++" --jobs "$jobs"
}

install_build_packages
install_packages clang:clang++ ninja-build:ninja
pip_install --requirement tools/requirements.txt
for version in "${nvrtc_versions[@]}"; do
    package=nvidia-cuda-nvrtc
    [[ $version == 12.* ]] && package+=-cu12
    install_wheel "$wheels/$version" "$package==$version"
done
# The tests compare kiln's tables of driver and NVRTC functions with NVIDIA's own headers.
install_wheel "$wheels/runtime" nvidia-cuda-runtime-cu12==12.9.79
headers="$wheels/runtime/nvidia/cuda_runtime/include;$wheels/12.0.76/nvidia/cuda_nvrtc/include"

if $run_tests; then
    build_and_test g++
    test_each_nvrtc g++
    build_and_test clang++ "$left_to_gcc"
    if $full; then test_each_nvrtc clang++; fi
fi
if $run_lint; then lint; fi
step "All passed in $((SECONDS / 60)) min $((SECONDS % 60)) s"
