#!/bin/bash
# wheel.sh: writes a manylinux wheel to dist/, which installs with no compiler and no development packages.
#
# PYTHON names the interpreter that it is for, and CMAKE_FLAGS is as for make. The build is kept in build-wheel.
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/install_packages.sh build
scripts/install_packages.sh python
integrations/onnxruntime/fetch_headers.sh .venv/onnxruntime
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
"${PYTHON:-python3}" -m venv "$staging/tools"
export PATH=$staging/tools/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1
pip install --quiet auditwheel patchelf

# With the compiler under the name that make uses, and not Python's name for it, ccache serves both builds.
export CXX=${CXX:-c++} CMAKE_ARGS="-DOCTAVO_CUDA_ARCHITECTURES=all ${CMAKE_FLAGS:-}"
pip wheel --no-deps --config-settings build-dir=build-wheel --wheel-dir "$staging" .
# The build has bundled its libraries under their own names, and a renamed copy of libgomp would be a second thread
# pool. So auditwheel leaves those alone, and tags the wheel with the oldest glibc that it runs on.
mapfile -t bundled < <(python -m zipfile --list "$staging"/*.whl | sed -n 's|^octavo/lib/\([^ ]\+\).*|\1|p')
auditwheel repair "${bundled[@]/#/--exclude=}" --wheel-dir dist "$staging"/*.whl
