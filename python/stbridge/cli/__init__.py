"""The `stbridge` command.

A subcommand is a module with `configure_parser(parser)` and `execute_command(options)`, listed in
`_COMMANDS`. It defers heavy imports until it is executed, so that `--help` is fast.
"""

import argparse
import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from .._version import __version__
from ..core.validation import InputError
from . import demo, doctor, rebuild, run, sweep
from .console import buffer_warnings, print_stderr
from .flag_hints import append_flag_hint

_COMMANDS = {"run": run, "report": rebuild, "sweep": sweep, "demo": demo, "doctor": doctor}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        print_stderr(f"{self.prog}: {message} (see {self.prog} --help)")
        sys.exit(2)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(
        prog="stbridge",
        description="Spatial domains, spatially variable genes and markers from tissue sections.",
    )
    parser.add_argument("--version", action="version", version=f"stbridge {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        module.configure_parser(
            commands.add_parser(
                name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
            )
        )
    options = parser.parse_args(arguments)

    # At exit, the collector would traverse every object of the imported libraries.
    atexit.register(gc.freeze)
    # SIGTERM from a job scheduler triggers the same cleanup as Ctrl-C.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with buffer_warnings():
            _COMMANDS[options.command].execute_command(options)
    except InputError as error:
        # A path that is spelled like an option does not name that option.
        destinations = vars(options).keys() - set(sys.argv if arguments is None else arguments)
        print_stderr(f"stbridge: {append_flag_hint(str(error), destinations)}")
        return 1
    except (OSError, MemoryError) as error:
        print_stderr(f"stbridge: {str(error) or 'Out of memory.'}")
        return 1
    except KeyboardInterrupt:
        print_stderr("stbridge: Stopped.")
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0
