#!/bin/bash
# install_packages.sh GROUP [--list]: installs those Debian or Ubuntu packages of a group that are missing, or
# only lists the group.
set -euo pipefail

case "${1:-}" in
  build)
    packages=(g++ cmake ninja-build pkg-config protobuf-compiler libprotobuf-dev libonnx-dev libdnnl-dev
      libjpeg-dev libpng-dev libwebp-dev zlib1g-dev libcli11-dev libfmt-dev nlohmann-json3-dev libxxhash-dev
      libtiff-dev libutf8proc-dev libmodpbase64-dev libtsl-ordered-map-dev libzip-dev
      libgtest-dev libgmock-dev librapidcheck-dev) ;;
  demo) packages=(python3 dataset-fashion-mnist graphviz) ;;
  browser) packages=(chromium graphviz) ;;
  python) packages=(python3 python3-dev python3-venv) ;;
  lint) packages=(git clang-format-19 clang-tidy-22 libomp-22-dev) ;;
  bundle) packages=(binutils xz-utils) ;;
  arm) packages=(g++-aarch64-linux-gnu qemu-user) ;;
  *) echo "usage: $0 build|demo|browser|python|lint|bundle|arm [--list]" >&2; exit 2 ;;
esac
[[ ${2:-} != --list ]] || exec printf '%s\n' "${packages[@]}"

if ! command -v apt-get > /dev/null; then
  echo "This system has no apt-get. Make sure that it has the equivalents of: ${packages[*]}"
  exit 0
fi

missing=()
for package in "${packages[@]}"; do
  status=$(dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2> /dev/null || true)
  grep -qx installed <<< "$status" || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
echo "Installing with apt-get: ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
