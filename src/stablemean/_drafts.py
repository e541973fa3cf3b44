"""Never leave a file half written."""

import stat
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO


def write_all(writers: Mapping[Path, Callable[[BinaryIO], object]]) -> None:
    """Write every file beside its place, and move them in only when all are whole."""
    with ExitStack() as cleanup:
        drafts = {}
        for path, write in writers.items():
            real = path.resolve()
            drafts[real] = draft = real.with_name(f".{uuid.uuid4().hex}.tmp")
            cleanup.callback(draft.unlink, missing_ok=True)
            try:
                with draft.open("xb") as file:
                    if real.exists():  # A private file stays private.
                        draft.chmod(stat.S_IMODE(real.stat().st_mode))
                    write(file)
            except OSError as error:
                raise OSError(f"{path} cannot be written: {error.strerror or error}.") from None
        for real, draft in drafts.items():
            draft.replace(real)
