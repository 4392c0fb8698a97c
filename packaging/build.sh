#!/bin/bash
# Builds all that a release consists of, in dist/: an archive, a wheel with the same binary, and the crates.
# Needs Rust, Python 3 with venv, and jq. It installs its other tools under the target folder.
set -euo pipefail
cd "$(dirname "$0")/.."

GLIBC=2.17
ARCH=$(uname -m)
TRIPLE=$ARCH-unknown-linux-gnu
TARGET=$(realpath -m "${CARGO_TARGET_DIR:-target}")
TOOLS=${QLENS_PACKAGING_TOOLS:-$TARGET/packaging-tools}
DIST=$PWD/dist

metadata=$(cargo metadata --locked --format-version 1 --filter-platform "$TRIPLE")
about() { jq -r ".packages[] | select(.name == \"qlens\") | .$1" <<<"$metadata"; }
VERSION=$(about version)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
prefix=$work/qlens-$VERSION-$ARCH-linux

# Zig links against an old glibc without an old machine.
build_binary() {
  [ -x "$TOOLS/bin/cargo-zigbuild" ] || {
    python3 -m venv "$TOOLS"
    "$TOOLS/bin/pip" install --quiet --requirement packaging/requirements.txt
  }
  PATH=$TOOLS/bin:$PATH cargo zigbuild --locked --release --package qlens --target "$TRIPLE.$GLIBC"
  install -D "$TARGET/$TRIPLE/release/qlens" "$prefix/bin/qlens"
}

# The licences of the libraries in the binary, which ask to travel with it.
print_notices() {
  local linked title manifest
  linked=$(cargo tree --locked --package qlens --target "$TRIPLE" --edges normal,no-proc-macro --prefix none)
  jq -r --arg linked "$linked" '
    ($linked | split("\n") | map(split(" ")[:2])) as $linked
    | .packages[] | select(.source and ([.name, "v\(.version)"] | IN($linked[])))
    | ["\(.name) \(.version): \(.license)", .manifest_path] | @tsv' <<<"$metadata" |
    while IFS=$'\t' read -r title manifest; do
      printf '\n==== %s\n\n' "$title"
      find "${manifest%/*}" -maxdepth 1 -type f -iregex '.*/\(licen[cs]e\|copying\|notice\)[^/]*' -exec cat {} +
    done
}

add_documents() {
  local share=$prefix/share
  mkdir -p "$share"/{bash-completion/completions,zsh/site-functions,fish/vendor_completions.d,doc/qlens}
  "$prefix/bin/qlens" man "$share/man/man1"
  "$prefix/bin/qlens" completions bash >"$share/bash-completion/completions/qlens"
  "$prefix/bin/qlens" completions zsh >"$share/zsh/site-functions/_qlens"
  "$prefix/bin/qlens" completions fish >"$share/fish/vendor_completions.d/qlens.fish"
  cp -r README.md CHANGELOG.md LICENSE-* docs contrib "$share/doc/qlens"
  print_notices >"$share/doc/qlens/NOTICES"
}

pack_archive() {
  tar -C "$work" --owner=0 --group=0 --sort=name -czf "$DIST/${prefix##*/}.tar.gz" "${prefix##*/}"
}

pack_wheel() {
  local stem=$work/wheel/qlens-$VERSION
  mkdir -p "$stem.dist-info" "$stem.data/data"
  cp -r "$prefix/bin" "$stem.data/scripts"
  cp -r "$prefix/share" "$stem.data/data"
  printf '%s\n' 'Metadata-Version: 2.1' 'Name: qlens' "Version: $VERSION" "Summary: $(about description)" \
    "License: $(about license)" >"$stem.dist-info/METADATA"
  # The second tag is the same promise under the name that pip knew before 20.3.
  printf '%s\n' 'Wheel-Version: 1.0' 'Generator: qlens' 'Root-Is-Purelib: false' \
    "Tag: py3-none-manylinux_${GLIBC/./_}_$ARCH" "Tag: py3-none-manylinux2014_$ARCH" >"$stem.dist-info/WHEEL"
  "$TOOLS/bin/wheel" pack --dest-dir "$DIST" "$work/wheel" >/dev/null
}

# check.sh builds from them.
pack_crates() {
  cargo package --quiet --locked --workspace --exclude github-stand-in --no-verify --target-dir "$work/target"
  cp "$work"/target/package/*.crate "$DIST"
}

rm -rf "$DIST"
mkdir "$DIST"
pack_crates
build_binary
add_documents
pack_archive
pack_wheel
(cd "$DIST" && sha256sum -- * | tee "$work/sums")
mv "$work/sums" "$DIST/SHA256SUMS"
