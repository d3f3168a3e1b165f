#!/bin/bash
# Cross-compiles the CPU back end for 64-bit Arm, and checks its bytes against the reference under QEMU.
# It needs package sources that offer arm64, as Debian's do.
set -euo pipefail
cd "$(dirname "$0")/.."

build=$PWD/build-arm
root=$build/root
jobs=${JOBS:-$(nproc)}
scripts/install_packages.sh arm

# Arm's libraries are unpacked in a root of their own, so the system's packages stay as they are.
if [[ ! -e $root/complete ]]; then
  mkdir -p "$root" "$build"/apt/{lists,archives}/partial
  apt=(apt-get -qq -oAPT::Architecture=arm64 -oAPT::Architectures=arm64 -oDebug::NoLocking=true
    -oDir::State::status=/dev/null "-oDir::State::Lists=$build/apt/lists" "-oDir::Cache=$build/apt")
  mapfile -t libraries < <(scripts/install_packages.sh build --list | grep -e '-dev$')
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends "${libraries[@]}" libgomp1
  for package in "$build"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  touch "$root/complete"
fi

cmake -S . -B "$build" -G Ninja --log-level=WARNING -DOCTAVO_CUDA=OFF -DOCTAVO_WERROR=ON \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  "-DCMAKE_SYSROOT=$root" -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER \
  "-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64;-L;$root"
ninja -C "$build" -j "$jobs" test_backends
OCTAVO_TEST_SEEDS=${OCTAVO_TEST_SEEDS:-20} ctest --test-dir "$build" -j "$jobs" --output-on-failure --no-tests=error \
  -R '^backends\.(CpuBackend|.*/(cpu_arm_|kArm))'
