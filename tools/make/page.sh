#!/bin/bash
# Joins the HTML report's sources into one page, and prints its bytes as a C initialiser.
# Usage: tools/make/page.sh FOLDER
set -euo pipefail
export LC_ALL=C
cd "$1"

# The modules share one scope, so their top-level names must differ. Only main.js acts at once.
script() {
    local file
    for file in *.js; do
        [[ $file == main.js ]] || cat "$file"
    done | cat - main.js | sed -e '/^import .*;$/d' -e 's/^export //'
}

style() {
    cat page.css
}

# The page's policy allows its own script and style by their digests, and nothing else. Each
# element's text starts with the line break after its tag.
digest() {
    { echo && "$1"; } | sha256sum | head -c 64 | tr a-f A-F | basenc --base16 -d | base64
}

page() {
    local line
    sed -e "s|@SCRIPT_DIGEST@|$(digest script)|" -e "s|@STYLE_DIGEST@|$(digest style)|" page.html |
        while IFS= read -r line; do
            case $line in
            @SCRIPT@) script ;;
            @STYLE@) style ;;
            *) printf '%s\n' "$line" ;;
            esac
        done
}

page | od -An -v -tu1 | sed 's/[0-9]\+/&,/g'
