"""The `ckt` command. Each subcommand is a module with `configure(parser)` and `run(args)`.

One that is made of actions, as `ckt store` is, has no `run`, since each action brings its own.
"""

import argparse
import importlib
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, NoReturn

from ckt_adapters.cli.output import note, page_path, show
from ckt_adapters.cli.paths import Input, Output, PlugIn, check_paths
from ckt_adapters.plugins import plug_in_fault
from ckt_engine.errors import CktError

COMMANDS = {
    "demo": "audit a simulated class; needs no file",
    "inspect": "show how a log is read: format, columns, KC models, rows skipped",
    "audit": "count the practice that a log spent on skills already mastered",
    "curves": "draw each KC's learning curve, and say whether it is learnt",
    "replay": "write each KC's value before and after every step of a log",
    "fit": "estimate parameters from a log, and write a model file",
    "evaluate": "score a model's predictions, or compare rules by cross-validation",
    "policies": "show what each mastery policy would have skipped in a log, and at what risk",
    "compare": "rank KC models by how well they predict new students and new steps",
    "simulate": "run simulated students under each rule and selector",
    "check": "test a plug-in rule or selector against the laws it must obey",
    "refine": "propose repairs to the mapping from steps to KCs",
    "serve": "run the engine as an HTTP service",
    "store": "load, export, rebuild, retract or erase stored answers",
    "diff": "show who would gain or lose mastery under another model",
    "model": "import a course, check a model file, or set what counts as mastery",
}
_METAVARS = {Input: "FILE", Output: "FILE", page_path: "FILE", PlugIn: "NAME", int: "N"}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    args = argparse.Namespace()
    try:
        args = _parser(words[0] if words else "").parse_args(words or ["--help"])
        check_paths(args)
        # What a plug-in prints must not get into the result, which `emit` alone writes.
        with redirect_stdout(sys.stderr):
            return int(args.run(args) or 0)
    except CktError as error:
        note(f"ckt: {error}{_flag(error.option, args)}")
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has left.
        return 141
    except Exception as error:
        if (fault := plug_in_fault(error)) is None:
            raise
        note(f"ckt: {fault}")
        return 2


def _flag(option: str | None, args: argparse.Namespace) -> str:
    """How this command spells the argument that an error points to, if it takes that argument."""
    name, _, value = (option or "").partition("=")
    return f" (--{name.replace('_', '-')} {value}".rstrip() + ")" if name in args else ""


class _Once(argparse.Action):
    """An argument that is given once. Argparse would let a second replace the first in silence.

    Its help names the value after its type, and shows a default that is a number.
    """

    def __init__(self, **declared: Any) -> None:
        super().__init__(**declared)
        self.given, self.metavar = False, self.metavar or _METAVARS.get(self.type)
        if isinstance(self.default, int | float):
            self.help = f"{self.help} (default: {self.default})"

    def __call__(self, parser: object, args: object, value: Any, flag: object = None) -> None:
        if self.given:
            raise argparse.ArgumentError(self, f"given twice, but it takes one value: {self.help}")
        self.given = True
        setattr(args, self.dest, value)


class _Repeated(_Once):
    """An option with `action="repeat"`, whose values make a list."""

    def __init__(self, **declared: Any) -> None:
        super().__init__(default=[], **declared)
        self.help = f"{self.help}; may be repeated"

    def __call__(self, parser: object, args: object, value: Any, flag: object = None) -> None:
        more = value if self.nargs == "+" else [value]
        setattr(args, self.dest, [*getattr(args, self.dest), *more])


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Once)
        self.register("action", "repeat", _Repeated)

    def print_help(self, file: object = None) -> None:
        show(self.format_help().rstrip(), sys.stdout)

    def error(self, message: str) -> NoReturn:
        note(f"{self.format_usage()}{self.prog}: error: {message}")  # It may quote an argument.
        sys.exit(2)


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ckt", description="Conjunctive knowledge tracing: fair blame for multi-skill steps."
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        sentence = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=sentence)
        if name == chosen:  # Only the chosen command's imports are paid for.
            module = importlib.import_module(f"{__name__}.{name}")
            command.set_defaults(run=vars(module).get("run"), stdout=sys.stdout)
            module.configure(command)
    return parser
