"""The container: a zip of NumPy arrays and one JSON description, with no code in it."""

import io
import json
import os
import shutil
import tempfile
import zipfile
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

type Document = ChainMap[str, Any] | dict[str, Any]  # arrays and JSON values, by name

MAX_COMPRESSION = 20  # `write` does not compress, and weights barely shrink if a user does


def write(path: str | os.PathLike, document: Document) -> None:
    """Replace `path` in one step that survives a power cut."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The directory {target.parent} does not exist.")
    arrays: Document = {k: v for k, v in document.items() if isinstance(v, np.ndarray)}
    values = {name: value for name, value in document.items() if name not in arrays}
    with tempfile.TemporaryDirectory(dir=target.parent) as directory:
        temporary = Path(directory, "model")
        with temporary.open("wb") as file:
            np.savez(file, description=json.dumps(values, default=lambda x: x.tolist()), **arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    if os.name == "posix":  # the new name is part of the directory, which Windows cannot open
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class _LazyArrays(Mapping):
    """The archive's arrays, each read only when it is asked for."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive

    def __getitem__(self, name: str) -> np.ndarray:
        # Only a member that is read to its end has its checksum tested.
        content = io.BytesIO(self.archive.read(f"{name}.npy"))
        return np.lib.format.read_array(content, allow_pickle=False)

    def __iter__(self) -> Iterator[str]:
        names = (name.removesuffix(".npy") for name in self.archive.namelist())
        return (name for name in names if name != "description")

    def __len__(self) -> int:
        return len(self.archive.namelist()) - 1


@contextmanager
def read(file: IO[bytes]) -> Iterator[Document]:
    with zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > 2**20 + MAX_COMPRESSION * file.seek(0, os.SEEK_END):
            raise ValueError(f"Its members would expand to {size:,} bytes.")
        arrays: Any = _LazyArrays(archive)
        yield ChainMap(json.loads(arrays["description"].item()), arrays)
