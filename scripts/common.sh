# Sourced by the other scripts. Everything that they make goes into .venv/, .deps/ and build/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# need COMMAND:PACKAGE... installs the Debian packages of the commands that are missing.
need() {
  local missing=() pair
  for pair in "$@"; do
    command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" sh -c "apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends ${missing[*]}" >/dev/null ||
    { echo "Could not install them. Install ${missing[*]} with your package manager, then run this again." >&2; exit 1; }
}

# use_environment GROUP... enters .venv, with these dependency groups of pyproject.toml installed.
use_environment() {
  need python3:python3-dev
  python3 -c 'import ensurepip' 2>/dev/null || need python3-venv:python3-venv
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  export PATH="$PWD/.venv/bin:$PATH" PIP_DISABLE_PIP_VERSION_CHECK=1
  pip install --quiet 'pip>=25.1'
  pip install --quiet "${@/#/--group=}"
}

# install_legato [PIP OPTIONS] builds and installs the package. Only what changed is built again.
install_legato() {
  need c++:g++ cmake:cmake ninja:ninja-build
  echo "Building Legato; the first build takes a few minutes"
  pip install --quiet --no-build-isolation . -C build-dir=build "$@"
}

# Puts the file from Silero's own package at $SILERO. The package itself would bring PyTorch along.
SILERO=build/demo/silero_vad/data/silero_vad.onnx
fetch_silero() {
  [[ -f $SILERO ]] || pip install --quiet --no-deps --upgrade --target build/demo 'silero-vad==6.3'
}

# build_with_sanitizer address|thread [TARGET] builds in build/KIND, and points the tests there.
build_with_sanitizer() {
  local folder=$PWD/build/$1
  need clang++-19:clang-19 llvm-symbolizer-19:llvm-19 cmake:cmake ninja:ninja-build
  SANITIZER_RUNTIME=$(clang-19 -print-file-name="libclang_rt.${1:0:1}san-$(uname -m).so")
  [[ -f $SANITIZER_RUNTIME ]] || need libclang-rt:libclang-rt-19-dev
  use_environment build test
  CC=clang-19 CXX=clang++-19 cmake -S . -B "$folder" -G Ninja --log-level=WARNING -DLEGATO_SANITIZE="$1" \
    -DCMAKE_BUILD_TYPE=Sanitized -DLEGATO_TESTS=ON -DLEGATO_PYTHON=ON -DLEGATO_CUDA=OFF
  cmake --build "$folder" --target ${2:-_core legato_command legato_tests legato_example legato_emulated_cuda}
  [[ -z ${2-} ]] || return 0
  mkdir -p "$folder/site"
  cp -r python/legato "$folder/site" && cp "$folder"/python/_core*.so "$folder/site/legato"
  export PYTHONPATH=$folder/site LEGATO_PLUGIN_PATH=$folder/plugins LEGATO_TEST_COMMAND=$folder/bin/legato
  # Python frees little when it ends, and the peers' own threads are not instrumented.
  export ASAN_OPTIONS=allocator_may_return_null=1:detect_leaks=0
  export TSAN_OPTIONS=allocator_may_return_null=1:halt_on_error=1:ignore_noninstrumented_modules=1:die_after_fork=0
  export TBB_ENABLE_SANITIZERS=1  # Or OpenVINO would load a library in a way that they refuse.
  SANITIZER_RUNTIME+=" $(clang-19 -print-file-name=libstdc++.so)"
}
