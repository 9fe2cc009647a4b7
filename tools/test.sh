#!/usr/bin/env bash
# Sets up, builds with warnings as errors, runs the tests, and lints. See --help.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/setup.sh"

usage() {
    cat <<'END'
usage: tools/test.sh [--full] [--lint-only | --no-lint | STAGE...]

Without a STAGE, all of these run, two at a time:
  gcc      Build everything with GCC, and run every test.
  nvrtc    Compile the kernels with NVRTC 12.0, 12.9 and 13.0.
  python   Build and install the wheel, and run its tests.
  windows  Cross-compile the library with mingw-w64. Without --full, only the folders that use the system.
  package  Install and pack the library, and use it from an outside project.
  clang    Build the library and the command with Clang as C++23, and run a few tests.
  fuzz     Only with --full or by name: a short, seeded run of each fuzzer, under ASan and UBSan.
  style    clang-format, shellcheck, ruff and mypy.
  tidy     clang-tidy.
These run only when named, not even with --full:
  asan     Every test, the emulator's too, under ASan and UBSan.
  tsan     The tests of the cache, the driver layer and the engine under TSan.
  wine     The CPU tests and the command for Windows, under Wine, with NVIDIA's NVRTC for Windows.

  --full       Run every test with both compilers, on more configs, and analyse deeper. Clang compiles file by file.
  --lint-only  Only style and tidy.
  --no-lint    All but those two.
KILN_BUILD_DIR names the build folder (default: build).
KILN_FUZZ_SECONDS=600 tools/test.sh fuzz runs each fuzzer that long, optimised and with a fresh seed, and keeps its
corpus. KILN_FUZZ_TARGET=formula runs one alone.
An input that fails is kept in build/fuzz-found; build/clang++-fuzz*/bin/kiln_fuzz --target=NAME FILE replays it.
END
}

first_lane=(gcc nvrtc python)
second_lane=(package clang)
lint=(style tidy)
full=false stages=() mode=
for argument in "$@"; do
    case $argument in
        --full) full=true ;;
        --lint-only | --no-lint) mode+=$argument ;;
        gcc | nvrtc | python | windows | package | clang | fuzz | style | tidy | asan | tsan | wine) stages+=("$argument") ;;
        -h | --help) usage; exit 0 ;;
        *) usage >&2; exit 2 ;;
    esac
done
case $mode:${#stages[@]} in
    --lint-only:0) stages=("${lint[@]}") ;;
    --no-lint:0) lint=() ;;
    :*) ;;
    *) usage >&2; exit 2 ;;
esac

wheels=$build/wheels
jobs=$CMAKE_BUILD_PARALLEL_LEVEL
export CMAKE_GENERATOR=Ninja
# Kernels do not depend on which compiler built kiln, so the builds share what they compile.
export KILN_TEST_CACHE=$build/test-cache

nvrtc_versions=(12.0.76 12.9.86 13.0.88)
gcc_options=(-DCMAKE_CXX_FLAGS=-O1 -DKILN_SYSTEM_FMT=ON)
tidy_options=(--quick)
fuzz_seconds=${KILN_FUZZ_SECONDS:-}
if $full; then
    gcc_options=(-DCMAKE_CXX_FLAGS=-O3 -DKILN_SYSTEM_FMT=OFF)
    tidy_options=()
    second_lane+=(fuzz)
    export KILN_TEST_FULL=1
fi

install_tools() {
    pip_install --requirement tools/requirements.txt
    local version package
    for version in "${nvrtc_versions[@]}"; do
        package=nvidia-cuda-nvrtc
        [[ $version == 12.* ]] && package+=-cu12
        install_wheel "$wheels/$version" "$package==$version"
    done
    # The tests compare kiln's tables of driver and NVRTC functions with NVIDIA's own headers.
    install_wheel "$wheels/runtime" nvidia-cuda-runtime-cu12==12.9.79
    # For the examples that are CUDA-runtime applications.
    install_wheel "$wheels/cudart" nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88
}

# Each build has a folder of its own. GCC's runs the long tests, which need some optimisation. Clang's is there for
# its diagnostics, and to be installed. That of clang-tidy is only configured. Sanitized code is slow to optimise.
configure() {
    local options
    local sanitized=(-DKILN_UNITY_BUILD=ON -DKILN_SYSTEM_FMT=ON -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld)
    local asan='-gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS'
    case $1 in
        g++) options=("${gcc_options[@]}" -DKILN_UNITY_BUILD=ON) ;;
        clang++) options=(-DCMAKE_CXX_FLAGS=-O0 -DKILN_UNITY_BUILD=ON -DKILN_SYSTEM_FMT=OFF -DCMAKE_CXX_STANDARD=23
                          -DKILN_LIBRARY_TYPE=both -DCMAKE_{EXE,SHARED}_LINKER_FLAGS=-fuse-ld=lld) ;;
        clang++-full) options=(-DCMAKE_CXX_FLAGS=-O0) ;;
        clang++-fuzz) options=("${sanitized[@]}" -DCMAKE_CXX_FLAGS="-O0 $asan -fsanitize=fuzzer-no-link") ;;
        clang++-fuzz-long) options=("${sanitized[@]}" -DCMAKE_CXX_FLAGS="-O1 $asan -fsanitize=fuzzer-no-link") ;;
        clang++-asan) options=("${sanitized[@]}" -DCMAKE_CXX_FLAGS="-O0 $asan") ;;
        clang++-tsan) options=("${sanitized[@]}" -DCMAKE_CXX_FLAGS="-O0 -gline-tables-only -fsanitize=thread") ;;
        clang++-tidy) options=(-DKILN_UNITY_BUILD=ON -DKILN_BUILD_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python") ;;
    esac
    if [[ $1 == clang* ]]; then install_packages clang:clang++ lld:ld.lld; fi
    cmake -S . -B "$build/$1" -DCMAKE_CXX_COMPILER="${1%%-*}" -DCMAKE_BUILD_TYPE=None -DKILN_WERROR=ON \
        -DPython3_EXECUTABLE="$venv/bin/python" -DKILN_CUDART_ROOT="$wheels/cudart/nvidia/cu13" "${options[@]}" \
        -DCMAKE_INCLUDE_PATH="$wheels/runtime/nvidia/cuda_runtime/include;$wheels/12.0.76/nvidia/cuda_nvrtc/include"
}

build_all() {
    configure "$1"
    cmake --build "$build/$1"
    install_nvrtc_if_missing "$build/$1"
}

run_ctest() {
    ctest --test-dir "$build/$1" --parallel "$jobs" --output-on-failure --no-tests=error "${@:2}"
}

# Here and for Clang, the test that builds cubins for every architecture is left to the nvrtc stage.
stage_gcc() {
    build_all g++
    run_ctest g++ --exclude-regex '^compile$'
}

stage_clang() {
    if $full; then
        build_all clang++-full
        # The longer runs differ only in their kernels, which do not depend on this compiler.
        KILN_TEST_FULL=0 run_ctest clang++-full --exclude-regex '^compile$'
    else
        # clang-tidy puts the other tests through Clang.
        configure clang++
        cmake --build "$build/clang++" --target kiln_cli test_config test_plan
        run_ctest clang++ --tests-regex '^(config|plan)$'
    fi
}

stage_nvrtc() {
    build_all g++
    local version library
    for version in "${nvrtc_versions[@]}"; do
        library=("$wheels/$version"/nvidia/*/lib/libnvrtc.so."${version%%.*}")
        step "NVRTC $version"
        if $full || [[ $version == 13.* ]]; then
            KILN_NVRTC=${library[0]} run_ctest g++ --tests-regex '^(compile|jit)$'
        else
            KILN_NVRTC=${library[0]} "$build/g++/bin/test_compile" --test-case='the benchmark workloads*,an encoding*'
            [[ $version == 12.9.* ]] || KILN_NVRTC=${library[0]} run_ctest g++ --tests-regex '^jit$'
        fi
    done
}

install_sanitizers() {
    install_packages clang:clang++
    [[ -f $(clang++ -print-runtime-dir)/libclang_rt.fuzzer-$(uname -m).a ]] || install_packages libclang-rt-dev
}

stage_fuzz() {
    install_sanitizers
    local folder=clang++-fuzz${fuzz_seconds:+-long} entry target length
    configure "$folder"
    cmake --build "$build/$folder" --target kiln_fuzz
    mkdir -p "$build/fuzz-found"
    for entry in npy:5000 cache:500 checkpoint:250 snapshot:250 config:500 formula:300; do
        target=${entry%:*}
        [[ ${KILN_FUZZ_TARGET:-$target} == "$target" ]] || continue
        length=(-seed=1 -runs="${entry#*:}" -mutate_depth=1 -verbosity=0)
        if [[ $fuzz_seconds ]]; then
            mkdir -p "$build/fuzz-corpus/$target"
            length=(-max_total_time="$fuzz_seconds" "$build/fuzz-corpus/$target")
        fi
        step "Fuzzing $target"
        # Each input becomes files, which had better not wait for a disk. No input is large, so no allocation may be.
        TMPDIR=/dev/shm ASAN_OPTIONS=malloc_context_size=0 "$build/$folder/bin/kiln_fuzz" --target="$target" \
            -malloc_limit_mb=64 -timeout=60 -print_funcs=0 -artifact_prefix="$build/fuzz-found/$target-" "${length[@]}"
    done
}

# The emulator's kernels are built as ever, with guard pages and traps, so they come from the shared cache.
stage_asan() {
    install_sanitizers
    build_all clang++-asan
    # By default a finding exits with 1, which some tests expect of the command.
    ASAN_OPTIONS=detect_leaks=1:exitcode=66 UBSAN_OPTIONS=print_stacktrace=1:exitcode=66 run_ctest clang++-asan
}

stage_tsan() {
    install_sanitizers
    configure clang++-tsan
    cmake --build "$build/clang++-tsan" --target test_jit test_cuda test_guest
    # Programs look for a wheel of NVRTC in nvrtc/, beside their bin/.
    ln -sfn "$wheels/13.0.88" "$build/clang++-tsan/nvrtc"
    TSAN_OPTIONS=halt_on_error=1 run_ctest clang++-tsan --tests-regex '^(jit|cuda|guest)$'
}

stage_python() {
    KILN_BUILD_DIR=$build bash python/test.sh
}

# The windows and wine stages share a folder, and so the library's objects.
configure_windows() {
    install_packages g++-mingw-w64-x86-64-posix:x86_64-w64-mingw32-g++-posix libz-mingw-w64-dev lld:ld.lld
    # The cross-compiler may see these libraries, but not the Linux headers that lie beside them.
    local borrowed=$build/windows/borrowed
    mkdir -p "$borrowed"/{bin,include}
    ln -sft "$borrowed/include" /usr/include/{fmt,nlohmann,xxhash.h,CLI,stb,doctest,tinyexr.h}
    # mingw's own linker takes minutes over unoptimised units. Debian's build ignores -fuse-ld, but looks for this.
    printf '#!/bin/sh\nexec ld.lld "$@"\n' >"$borrowed/bin/collect2"
    chmod +x "$borrowed/bin/collect2"
    cmake -S . -B "$build/windows" -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++-posix \
        -DCMAKE_RC_COMPILER=x86_64-w64-mingw32-windres -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O0 \
        -DCMAKE_FIND_ROOT_PATH="$borrowed;/usr/x86_64-w64-mingw32" -DCMAKE_INCLUDE_PATH=/include -DCMAKE_LIBRARY_PATH=/lib \
        -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY \
        -DCMAKE_EXE_LINKER_FLAGS="-B$borrowed/bin -fno-use-linker-plugin" -DKILN_WERROR=ON -DKILN_LIBRARY_TYPE=static "$@"
}

# A link shows that nothing is missing. The static library's objects serve, which saves compiling them again.
link_windows_dll() {
    cmake --build "$build/windows" --target kiln
    x86_64-w64-mingw32-g++-posix -B"$build/windows/borrowed/bin" -fno-use-linker-plugin -shared \
        -o "$build/windows/kiln.dll" -Wl,--whole-archive "$build/windows/libkiln.a" -Wl,--no-whole-archive -lz
}

stage_windows() {
    configure_windows -DKILN_BUILD_{CLI,TESTS}=OFF
    if $full; then link_windows_dll; else cmake --build "$build/windows" --target kiln_{base,cuda,io,jit}; fi
}

# Has NVRTC of the given major version found in a Python environment, whose path fits no legacy code page.
use_windows_nvrtc() {
    export VIRTUAL_ENV="$build/wine/Zoë 模型/cuda-$1"
    mkdir -p "$VIRTUAL_ENV/Lib"
    ln -sfn "$wheels/windows-$1" "$VIRTUAL_ENV/Lib/site-packages"
}

stage_wine() (
    # Without the preloader, a random layout now and then takes an address that Wine needs, and the program never starts.
    install_packages wine:wine wine64 wine64-preloader
    install_wheel "$wheels/windows-12" --platform win_amd64 --only-binary :all: nvidia-cuda-nvrtc-cu12==12.9.86
    install_wheel "$wheels/windows-13" --platform win_amd64 --only-binary :all: nvidia-cuda-nvrtc==13.0.88
    local programs=(config cuda derivatives folders graph io jit model operators optimizer plan reference training)
    configure_windows -DKILN_BUILD_{CLI,TESTS}=ON -DCMAKE_CROSSCOMPILING_EMULATOR=wine
    cmake --build "$build/windows" --target kiln_cli "${programs[@]/#/test_}"
    link_windows_dll
    x86_64-w64-mingw32-gcc-posix -Iinclude examples/c/main.c "$build/windows/kiln.dll" -o "$build/windows/example_c.exe"
    # The command's tests compare the two systems.
    configure clang++
    cmake --build "$build/clang++" --target kiln_cli
    install_nvrtc_if_missing "$build/clang++"

    export LC_ALL=C.UTF-8 WINEDEBUG=-all WINEPREFIX=$build/wine/prefix WINEPATH
    export WINEDLLOVERRIDES=winedbg.exe=d  # With the debugger, a program that crashes exits with 0.
    WINEPATH="$(dirname "$(x86_64-w64-mingw32-g++-posix -print-libgcc-file-name)");/usr/x86_64-w64-mingw32/lib"
    # Every test keeps its files below this name too. Inside the prefix, Wine would give it no short name.
    local temporary="$build/wine/Zoë 模型/temporary"
    mkdir -p "$temporary" "$WINEPREFIX"
    # Otherwise each program would start the server and its services anew, and those would hold its pipes open.
    wineserver --kill || true
    wineserver --persistent
    trap 'wineserver --kill' EXIT
    wine reg add 'HKCU\Environment' /f /v TMP /d "Z:${temporary//\//\\}" >/dev/null 2>&1

    wine "$build/windows/example_c.exe" cpu
    use_windows_nvrtc 12
    run_ctest windows --verbose --tests-regex '^jit$'
    use_windows_nvrtc 13
    run_ctest windows --verbose --tests-regex "^($(IFS='|' && echo "${programs[*]}"))\$"
    KILN_CLI=$build/windows/bin/kiln.exe KILN_LINUX_CLI=$build/clang++/bin/kiln "$venv/bin/python" -B -m pytest \
        -p no:cacheprovider -q -rsfE -m 'not gpu' --basetemp "$temporary/pytest" tests/cli
)

stage_package() {
    install_packages git:git pkgconf:pkg-config dpkg-dev:dpkg-shlibdeps file:file
    if $full; then install_packages rustc:rustc; fi
    local other=$wheels/other-libraries
    if [[ ! -d $other/include ]]; then
        if command -v micromamba >/dev/null; then
            micromamba create --quiet --yes --no-deps --prefix "$other" --channel conda-forge fmt=12 nlohmann_json=3.12
        else
            other=/usr
        fi
    fi
    configure clang++
    KILN_PACKAGE_BUILD=$build/clang++ KILN_OTHER_LIBRARIES=$other \
        "$venv/bin/python" -B -m pytest -p no:cacheprovider -q -rsfE --tb=short tests/package
}

# Runs a command on the project's files with the given endings.
on_files() {
    find .ci bench examples include kernels python src tests tools -type f -regextype posix-extended -regex ".*($1)" -print0 |
        xargs -0 "${@:2}"
}

stage_style() {
    install_packages shellcheck:shellcheck
    # Each release of clang-format lays code out a little differently.
    local clang_format=clang-format-14 folder
    if ! command -v $clang_format >/dev/null; then
        install_wheel "$wheels/clang-format" clang-format==14.0.6
        clang_format=$wheels/clang-format/clang_format/data/bin/clang-format
    fi
    on_files '\.(c|h|cpp|hpp|cu|cuh)' "$clang_format" --dry-run --Werror
    on_files '\.sh|\.ci/run' shellcheck --external-sources
    on_files '\.pyi?' "$venv/bin/ruff" check --no-cache
    on_files '\.pyi?' "$venv/bin/ruff" format --no-cache --check
    # Each folder has its own top-level modules. The python stage checks python/, as that needs PyTorch's types.
    for folder in $(find tests tools -name '*.py' -printf '%h\n' | sort -u); do
        "$venv/bin/mypy" --strict --cache-dir "$build/mypy" "$folder"
    done
}

stage_tidy() {
    install_packages clang-tidy:clang-tidy
    [[ -f $("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] ||
        install_packages python3-dev
    configure clang++-tidy
    cmake --build "$build/clang++-tidy" --target kiln_embedded
    "$venv/bin/python" tools/tidy.py "$build/clang++-tidy" --jobs "$jobs" "${tidy_options[@]}"
}

run_stages() {
    local stage TIMEFORMAT
    for stage in "$@"; do
        step "Stage $stage"
        TIMEFORMAT="Stage $stage took %0R s, with %0U + %0S s of CPU"
        time "stage_$stage"
        step "Stage $stage passed"
    done
}

install_build_packages
install_packages ninja-build:ninja
if ((${#stages[@]})); then
    install_tools
    run_stages "${stages[@]}"
else
    trap 'kill 0' INT  # Background jobs do not hear Ctrl-C.
    # The Windows build needs none of the downloads, so it runs beside them.
    install_tools &
    tools=$!
    run_stages windows
    wait $tools
    # One lane's serial steps leave the cores to the other. The second one's output comes at the end.
    run_stages "${second_lane[@]}" "${lint[@]}" >"$build/second-lane.log" 2>&1 &
    second=$!
    run_stages "${first_lane[@]}" &
    status=0
    wait $! || status=$?
    wait $second || status=$?
    cat "$build/second-lane.log"
    if ((status)); then
        step "Failed: look for the stage that began and did not pass"
        exit $status
    fi
fi
step "All passed in $((SECONDS / 60)) min $((SECONDS % 60)) s"
