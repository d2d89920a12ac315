#!/bin/sh
# Gives this portable copy a menu entry and "open with", for the current user only.
set -eu
here=$(dirname "$(readlink -f "$0")")
entry=${XDG_DATA_HOME:-$HOME/.local/share}/applications/mammoview.desktop
mkdir -p "$(dirname "$entry")"
{
    grep -v -e '^Exec=' -e '^Icon=' "$here/mammoview.desktop"
    printf 'Exec="%s/mammoview" %%F\nIcon=%s/icon.svg\n' "$here" "$here"
} >"$entry"
if command -v update-desktop-database >/dev/null; then update-desktop-database "$(dirname "$entry")"; fi
echo "Added $entry. Delete that file to undo this."
