"""Load from Hugging Face quietly, and name the setting when that fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fairsid.errors import InputError


@contextmanager
def loading(name: str, setting: str) -> Iterator[Any]:
    """Yields `transformers`, which takes seconds to import."""
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    try:
        yield transformers
    except (OSError, ValueError) as error:
        raise InputError(
            f'The model "{name}" cannot be loaded: {str(error).splitlines()[0]}\n'
            f"Set {setting} to a Hugging Face name that this machine can reach, or to a folder. "
            "A model that brings its own code is never run."
        ) from error
