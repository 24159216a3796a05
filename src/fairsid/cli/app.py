"""The entry point: names the commands and turns failures into exit statuses."""

import atexit
import gc
import sys

from typer import Typer

from fairsid.cli import (
    catalogue,
    experiments,
    inspect,
    models,
    outside,
    pages,
    recommend,
    report,
    serve,
    training,
)
from fairsid.errors import FairsidError

app = Typer(
    help="Generative recommendation that is fair to the long tail.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(inspect.inspect)
app.command()(training.init)
app.command()(training.run)
app.command()(training.refresh)
app.command()(training.schedule)
app.command()(training.upgrade)
app.command()(recommend.recommend)
app.command()(recommend.similar)
app.command()(pages.audience)
app.command()(pages.rows)
app.command()(serve.serve)
app.command()(experiments.experiment)
app.command("try")(experiments.try_)
app.command()(report.report)
app.command()(outside.audit)
app.command()(outside.calibrate)
app.add_typer(models.app, name="models")
app.add_typer(outside.ids, name="ids")
app.add_typer(catalogue.items, name="items")
app.add_typer(catalogue.users, name="users")
app.command(hidden=True)(training.stage)


def main() -> None:
    # Libraries make millions of lasting objects. Walking them slows every command.
    gc.set_threshold(200_000)
    # Triton, which CUDA's torch loads to train, would print its frozen objects as leaks.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    try:
        app()
    except FairsidError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:  # A full disk, a missing permission.
        sys.exit(str(error))
