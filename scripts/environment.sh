# Sourced by the other scripts. It creates and activates .venv; `install_with_extra EXTRA` installs the package in it.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

if [ ! -d "$root/.venv" ]; then
  "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 15) and "hmmhtr requires Python 3.15 or later. Set PYTHON to the path of such an interpreter.")'
  "${PYTHON:-python3}" -m venv "$root/.venv"
fi
export PATH="$root/.venv/bin:$root/.venv/Scripts:$PATH"

install_with_extra() {
  if ! cmp -s "$root/setup.cfg" "$root/.venv/installed-$1"; then
    echo "Installing into $root/.venv" >&2
    (cd "$root" && python -m pip install --quiet --disable-pip-version-check --no-compile --editable ".${1:+[$1]}")
    cp "$root/setup.cfg" "$root/.venv/installed-$1"
  fi
}
