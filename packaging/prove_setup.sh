#!/bin/bash
# Install, upgrade and uninstall the Windows setup under Wine, which cannot run Qt or SciPy.
#
#   xvfb-run -a packaging/prove_setup.sh SETUP.exe
set -euo pipefail

setup=$(realpath "$1")
WINEPREFIX=$(mktemp -d)
export WINEPREFIX WINEDEBUG=-all LC_ALL=C.UTF-8
# NumPy needs the C runtime that is shipped, since Wine's lacks complex numbers. The rest would open dialogs.
export WINEDLLOVERRIDES='ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
trap 'wineserver --kill || true; rm -rf "$WINEPREFIX"' EXIT
wine winecfg -v win10

home=$WINEPREFIX/drive_c/users/$(id -un)
app=$home/AppData/Local/Programs/mammoview
shortcut="$home/AppData/Roaming/Microsoft/Windows/Start Menu/Programs/mammoview.lnk"
library=$home/AppData/Local/mammoview/library
uninstall_key='HKCU\Software\Microsoft\Windows\CurrentVersion\Uninstall\mammoview'

echo "== Silent install"
wine "$setup" /S
test -f "$shortcut"
test -f "$app/runtime/Lib/site-packages/mammoview/resources/weights/model.safetensors"
wine reg query "$uninstall_key" /v DisplayVersion
wine reg query 'HKCU\Software\Classes\mammoview.dicom\shell\open\command'
wine reg query 'HKCU\Software\Classes\mammoview.dicom' /v AppUserModelID

echo "== The command runs"
# Python under Wine needs pipes for its standard streams.
echo | wine cmd /c "$(winepath --windows "$app/bin/mammoview.cmd")" render --help 2>&1 | cat

echo "== The launcher passes a path on unchanged"
# The window cannot open here, so the entry point is replaced by one that records its arguments.
main=$app/runtime/Lib/site-packages/mammoview/__main__.py
echo 'import sys; open("C:/arguments.txt", "w").write("|".join(sys.argv[1:]))' >"$main"
wine "$app/mammoview.exe" 'C:\Röntgen 乳房\a.dcm' --demo 2>&1 | cat
wineserver --wait
test "$(cat "$WINEPREFIX/drive_c/arguments.txt")" = 'C:\Röntgen 乳房\a.dcm|--demo'

echo "== The launcher passes on a command line of 5,000 characters"
wine "$app/mammoview.exe" $(seq 1000 1999) 2>&1 | cat
wineserver --wait
test "$(cat "$WINEPREFIX/drive_c/arguments.txt")" = "$(seq -s '|' 1000 1999)"

echo "== An upgrade replaces the program and keeps the user's files"
mkdir -p "$library"
touch "$library/case" "$app/user-notes.txt" "$app/runtime/stale.py"
wine "$setup" /S
test ! -e "$app/runtime/stale.py"
grep -q mammoview.cli "$main"

echo "== Uninstalling keeps the user's files"
wine "$app/uninstall.exe" /S
wineserver --wait
test "$(ls "$app")" = user-notes.txt
test -f "$library/case"
test ! -e "$shortcut"
if wine reg query "$uninstall_key" >/dev/null 2>&1; then exit 1; fi
echo "== Passed"
