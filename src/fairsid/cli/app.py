"""The entry point: names the commands and turns failures into exit statuses."""

import sys

from typer import Typer

from fairsid.errors import FairsidError

app = Typer(
    help="Generative recommendation that is fair to the long tail.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app()
    except FairsidError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
