#!/usr/bin/env bash
# Builds the wheel, installs it in a new environment outside the checkout, and runs pytest and mypy on that.
# With --full or KILN_TEST_FULL=1, it installs the last commit by `pip install git+URL` instead, and runs more tests.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "$0")/../tools/setup.sh"

case $* in
    --full) export KILN_TEST_FULL=1 ;;
    '') ;;
    *) echo "usage: python/test.sh [--full]" >&2; exit 2 ;;
esac

tools=$build/python-tools
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PIP_QUIET=1
export KILN_CACHE_DIR=${KILN_TEST_CACHE:-$build/test-cache}

install_tools() {
    [[ -f $tools/complete ]] && return 0
    step "Installing PyTorch into $tools"
    rm -rf "$tools"
    # pip's PyTorch brings gigabytes of CUDA libraries, which only a machine with a GPU can use.
    if command -v micromamba >/dev/null && ! command -v nvidia-smi >/dev/null; then
        micromamba create --quiet --yes --prefix "$tools" --channel conda-forge python=3.12 pip 'pytorch-cpu=2.13=cpu_generic*'
    else
        install_packages python3-dev python3-venv
        python3 -m venv "$tools"
        "$tools/bin/python" -m pip install --no-compile torch
    fi
    "$tools/bin/python" -m pip install --no-compile --requirement tools/requirements.txt
    touch "$tools/complete"
}

pip_in_new_environment() {
    "$tools/bin/python" -m pip --python "$work/env/bin/python" "$@"
}

install_build_packages
install_packages git:git
install_tools
install_wheel "$build/wheels/13.0.88" nvidia-cuda-nvrtc==13.0.88
"$tools/bin/python" -m venv --without-pip "$work/env"

step "Building and installing the wheel"
options=(--config-settings "build-dir=$work/build" --config-settings cmake.define.KILN_WERROR=ON)
if [[ ${KILN_TEST_FULL-} ]]; then
    pip_in_new_environment install "${options[@]}" "git+file://$root"
else
    pip_in_new_environment wheel "${options[@]}" --no-deps -w "$work" .
    pip_in_new_environment install --no-compile "$work"/kiln-*.whl
fi

cd "$work"
step "Using it with nothing else installed"
env/bin/kiln --version
env/bin/python -c 'import kiln; print(kiln.Config({"encoding": {}, "network": {}}, 2, 3).n_params, "parameters")'
if ldd env/lib/python*/site-packages/kiln/{*.so,bin/kiln} | grep -E 'fmt|cuda|nvrtc|torch'; then
    echo "The wheel must not need those libraries." >&2
    exit 1
fi

if [[ ${KILN_TEST_FULL-} && ! -d $tools/onnx ]]; then
    step "Installing ONNX, to test the export"
    "$tools/bin/python" -m pip install --no-compile --target "$tools/onnx" onnx onnxruntime onnxscript
fi

step "pytest"
packages() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }
printf '%s\n' "$(packages "$tools")" "$build/wheels/13.0.88" "$tools/onnx" >"$(packages env)/tools.pth"
# Bytecode is worth keeping, as many tests start Python again, but not in the checkout.
export PYTHONPYCACHEPREFIX=$build/pycache
KILN_TEST_LIBRARY="$work/build/libkiln.a -ldl -lz" env/bin/python -m pytest -p no:cacheprovider -q -rfE "$root/python/tests"

step "mypy"
cd "$root/python"
MYPYPATH=src "$tools/bin/python" -m mypy --strict --cache-dir "$build/mypy-python" src/kiln examples benchmark.py
"$tools/bin/python" -m mypy --strict --cache-dir "$build/mypy-python" ../bench
