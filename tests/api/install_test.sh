#!/usr/bin/env bash
# Installs a build, moves the package, and builds and runs the examples against it.
# usage: install_test.sh SOURCE_DIR BUILD_DIR LIBDIR, with CC and CXX set.
set -euxo pipefail
examples=$1/examples
model=$examples/models/encoder_layer.onnx
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cmake --install "$2" --prefix "$work/installed"
mv installed moved
prefix=$work/moved
if grep -rIF -e "$1" -e "$2" -e "$work" "$prefix"; then exit 1; fi

[[ $(ldd "$prefix/bin/subjit") == *"$prefix/"*libsubjit.so* ]]
"$prefix/bin/subjit" run "$model" --verify

cmake -S "$examples" -B cmake -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
cmake --build cmake --target first_launch run_model
[[ $(cmake/first_launch) == "0 12 1 14" ]]
[[ $(cmake/run_model "$model") == "y[0, 0, 0] = 1.135" ]] # ONNX Runtime gives 1.134842.

export PKG_CONFIG_PATH=$prefix/$3/pkgconfig LD_LIBRARY_PATH=$prefix/$3
read -ra flags < <(pkg-config --cflags --libs subjit)
strict=(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror)
"$CC" -std=c99 "${strict[@]}" "$examples/run_model.c" "${flags[@]}" -o run_model
"$CXX" -std=c++20 "${strict[@]}" "$examples/first_launch.cc" "${flags[@]}" -o first_launch
[[ $(./first_launch) == "0 12 1 14" ]]
[[ $(./run_model "$model") == "$(cmake/run_model "$model")" ]]

# With the system's headers out of sight, DLPack comes from the package.
"$CC" -std=c99 -fsyntax-only -ffreestanding -nostdinc -isystem "$("$CC" -print-file-name=include)" \
  -I "$prefix/include" "$prefix/include/subjit/subjit.h"
