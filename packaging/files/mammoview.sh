#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
export ORT_DISABLE_TELEMETRY=1
# The bundled OpenSSL would look for certificates at a fixed path.
export SSL_CERT_FILE="${SSL_CERT_FILE:-$here/runtime/ssl/cacert.pem}"
# Qt aborts if a single requested platform cannot start, but tries each of a list in turn.
case "${QT_QPA_PLATFORM:-}" in wayland*) export QT_QPA_PLATFORM="$QT_QPA_PLATFORM;xcb" ;; esac
# -I keeps out the user's own Python settings and packages, and the current directory.
exec "$here/runtime/bin/python3" -I -m mammoview "$@"
