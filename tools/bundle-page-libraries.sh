#!/bin/sh
# Writes the page's libraries into one file, which is committed so that nobody needs Node to run or test edged.
# Run this only to change their versions.
set -eu
PREACT=11.3.0 HTM=3.1.1 ESBUILD=0.28.2
target=$(cd "$(dirname "$0")/.." && pwd)/edged/adapters/web/static/libraries
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
npm install --silent --no-audit --no-fund "preact@$PREACT" "htm@$HTM" "esbuild@$ESBUILD"
cat > entry.js <<END
export { render } from "preact";
export { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
export { html } from "htm/preact";
END
npx esbuild entry.js --bundle --minify --format=esm --target=es2020 --outfile="$target/preact.js" \
    --banner:js="// Preact $PREACT and htm $HTM, with their licences beside this file. Made by tools/bundle-page-libraries.sh."
cp node_modules/preact/LICENSE "$target/preact-licence.txt"
cp node_modules/htm/LICENSE "$target/htm-licence.txt"
