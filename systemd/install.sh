#!/bin/sh
# Installs the edged service. Run as root, once the runtime is in /opt/edged. Safe to run again.
set -eu
here=$(dirname "$0")

if [ ! -x /opt/edged/bin/edged ]; then
    echo "Install the runtime first: python3.14 -m venv /opt/edged && /opt/edged/bin/pip install PATH-OR-URL" >&2
    exit 2
fi
id edged >/dev/null 2>&1 || useradd --system --home-dir /var/lib/edged --shell /usr/sbin/nologin edged
install -d -m 750 -g edged /etc/edged
[ -e /etc/edged/line.toml ] || install -m 640 -g edged "$here/../configs/line.toml" /etc/edged/line.toml
install -m 644 "$here/edged.service" /etc/systemd/system/edged.service
[ ! -d /run/systemd/system ] || systemctl daemon-reload

echo "Copy your model to /etc/edged, edit /etc/edged/line.toml, then run:"
echo "  sudo -u edged /opt/edged/bin/edged check /etc/edged/line.toml"
echo "  sudo systemctl enable --now edged"
