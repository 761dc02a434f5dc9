#!/usr/bin/env bash
# The action's first step: puts a release on the job's PATH. It never prints an input, which could hold a workflow command.
set -euo pipefail

fail() {
  echo "::error title=fluxstrap::$1" >&2
  exit 2
}

[[ $INPUT_VERSION =~ ^v?[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] || fail "the input version must name a release, such as v1.2.3"
[[ $INPUT_RELEASES =~ ^https://[][A-Za-z0-9._~:/%@+-]+$ ]] || fail "the input releases must be an https:// URL"
case $RUNNER_OS/$RUNNER_ARCH in
  Linux/X64) platform=linux_amd64 ;;
  Linux/ARM64) platform=linux_arm64 ;;
  macOS/X64) platform=darwin_amd64 ;;
  macOS/ARM64) platform=darwin_arm64 ;;
  *) fail "the action downloads for Linux and macOS, on X64 and ARM64; elsewhere, put fluxstrap on PATH and leave version out" ;;
esac

version=${INPUT_VERSION#v}
archive=fluxstrap_${version}_$platform.tar.gz
folder=$(mktemp -d "$RUNNER_TEMP/fluxstrap.XXXXXX")
cd "$folder"
for file in checksums.txt "$archive"; do
  curl --fail --silent --show-error --location --globoff --proto '=https' --retry 3 --output "$file" "${INPUT_RELEASES%/}/v$version/$file" ||
    fail "cannot download $file of release v$version"
done
# A container often has no shasum, which needs Perl, and macOS may have no sha256sum.
checksum=$(sha256sum "$archive" 2> /dev/null || shasum -a 256 "$archive") || fail "the action needs sha256sum or shasum"
grep -qFx "$checksum" checksums.txt || fail "$archive does not have the checksum that its release lists"
mkdir bin
tar -xzf "$archive" -C bin fluxstrap
echo "$folder/bin" >> "$GITHUB_PATH"
