"""The command-line interface: parses arguments, calls the library and prints results."""

import sys

INTERRUPTED_STATUS = 130  # the exit status after Ctrl-C


def main() -> None:
    try:
        from hmmhtr.cli.app import run_command  # imported here, so that Ctrl-C during start-up is handled too

        run_command(sys.argv[1:])
    except KeyboardInterrupt:
        print("\nStopped.", file=sys.stderr)
        sys.exit(INTERRUPTED_STATUS)
