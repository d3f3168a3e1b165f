#!/bin/bash
# bundle.sh BUILD FILE...: packs programs and libraries of a build folder, with the libraries that they load,
# as BUILD/octavo-gpu.tar.xz. On the other machine: tar xf octavo-gpu.tar.xz; octavo-gpu/run PROGRAM ARGUMENTS...
set -euo pipefail

build=$1
shift
# The other machine's own C and C++ runtimes must serve its CUDA libraries, so those stay behind too.
provided='^(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so|lib(cuda|cublas|cudnn|nvrtc|nvJitLink|nvidia))'

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
bundle=$staging/octavo-gpu
mkdir -p "$bundle/lib"

for file in "$@"; do
  strip --strip-unneeded -o "$bundle/$file" "$build/$file"
  ldd "$build/$file" | while read -r name arrow path _; do
    if [[ $arrow == '=>' && ! $name =~ $provided ]]; then cp --dereference "$path" "$bundle/lib/$name"; fi
  done
done

cat > "$bundle/run" << 'END'
#!/bin/sh
# run PROGRAM ARGUMENTS...: runs a program of this bundle with the bundle's libraries.
here=$(dirname "$(readlink -f "$0")")
program=${1:?name a program of this bundle}
shift
LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" exec "$here/$program" "$@"
END
chmod +x "$bundle/run"
cp "$(dirname "$0")/check_gpu.sh" "$bundle"

XZ_OPT=${XZ_OPT:--2 -T0} tar -C "$staging" -cJf "$build/octavo-gpu.tar.xz" octavo-gpu
du -h "$build/octavo-gpu.tar.xz"
