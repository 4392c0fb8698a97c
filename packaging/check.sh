#!/bin/bash
# Installs what build.sh made in each of the four ways, outside the checkout, and runs the demo from each.
# Arguments go to `cargo install`; --debug saves most of the time. Needs binutils, curl, and on x86-64
# micromamba, which fetches a real glibc 2.17 to run the binary on.
set -euo pipefail
CHECKOUT=$(realpath "$(dirname "$0")/..")
DIST=$CHECKOUT/dist
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$CHECKOUT/target}")/installs
export CARGO_TARGET_DIR

work=$(mktemp -d)
server=''
trap '[ -z "$server" ] || kill "$server"; rm -rf "$work"' EXIT
cd "$work"

fail() { echo "failed: $*" >&2; exit 1; }

# Each of the guide's examples, which must print what the guide shows.
prints_guide() {
  local line guide=$CHECKOUT/docs/guide.md
  while read -r line; do
    echo "\$ qlens $line"
    xargs "$@" <<<"$line" 2>/dev/null
  done < <(sed -n 's/^\$ qlens //p' "$guide") >printed
  awk '/^```/ { inside = /console/; next } inside' "$guide" | diff - printed || fail "${*: -1} does not print the guide"
}

# The arguments are the command that starts qlens.
runs_demo() {
  local url='' isolated=(env -i HOME="$work" KUBECONFIG="$work/none" GITHUB_API_URL=http://127.0.0.1:0)
  prints_guide "${isolated[@]}" TZ=UTC COLUMNS=80 "$@"
  "${isolated[@]}" "$@" serve --demo --listen 127.0.0.1:0 2>serve.log &
  server=$!
  for _ in {1..100}; do
    url=$(sed -n 's/^serving: //p' serve.log)
    [ -z "$url" ] || break
    sleep 0.1
  done
  [[ $(curl --silent --noproxy '*' "$url/main.js") == *import* ]] || fail "$* does not serve the page"
  kill "$server"
  server=''
  echo "runs the demo: ${*: -1}"
}

check_archive() {
  local newest libraries
  mkdir archive
  tar -C archive --strip-components 1 -xzf "$DIST"/*.tar.gz
  runs_demo archive/bin/qlens
  grep -q 'Why a job waits' archive/share/man/man1/qlens-why.1 || fail 'no man page'
  bash -c '. archive/share/bash-completion/completions/qlens && complete -p qlens' >/dev/null || fail 'no completions'
  newest=$(objdump -T archive/bin/qlens | grep -oP 'GLIBC_\K[\d.]+' | sort -V | tail -1)
  [ "$(printf '%s\n' "$newest" 2.17 | sort -V | tail -1)" = 2.17 ] || fail "the binary needs glibc $newest"
  if [ "$(uname -m)" = x86_64 ]; then
    micromamba create -qy -p "$work/old" -c conda-forge sysroot_linux-64=2.17
    libraries=old/x86_64-conda-linux-gnu/sysroot/lib64
    runs_demo "$libraries/ld-2.17.so" --library-path "$libraries" archive/bin/qlens
  fi
}

check_wheel() {
  python3 -m venv wheel
  wheel/bin/pip install --quiet --disable-pip-version-check --no-index "$DIST"/*.whl
  cmp wheel/bin/qlens archive/bin/qlens
  runs_demo wheel/bin/qlens
}

# Each crate finds the others among the unpacked ones, as it would in a registry.
check_crates() {
  local crate name
  mkdir unpacked
  for crate in "$DIST"/*.crate; do
    name=$(basename "${crate%-*}")
    mkdir "unpacked/$name"
    tar -C "unpacked/$name" --strip-components 1 --touch -xzf "$crate"
    [ "$name" = qlens ] || echo "patch.crates-io.$name.path = \"$work/unpacked/$name\"" >>patches.toml
  done
  cargo fetch --quiet --manifest-path unpacked/qlens/Cargo.toml --config patches.toml
  cargo install --quiet --path unpacked/qlens --config patches.toml --locked --root crates "$@"
  runs_demo crates/bin/qlens
}

check_git() {
  cargo install --quiet --locked --git "file://$CHECKOUT" qlens --root git "$@"
  runs_demo git/bin/qlens
}

check_archive
check_wheel
check_crates "$@"
check_git "$@"
