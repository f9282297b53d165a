"""`save` and `load`."""

import os
from typing import get_args

from sklearn.utils.validation import check_is_fitted

from . import archive, format1, migrations, schema

FORMAT = "skpathica"
VERSION = 6
# Each gives the next version.
MIGRATIONS = {
    1: format1.migrate,
    2: migrations.migrate_format2,
    3: migrations.migrate_format3,
    4: migrations.migrate_format4,
    5: migrations.migrate_format5,
}


def save(estimator: schema.Storable, path: str | os.PathLike) -> None:
    """Write a fitted estimator to `path`, which holds the old file or the new one at all times.

    An estimator with your own demixer or regressor is refused with a `TypeError`, because a
    model file holds no code. Use `pickle` for those.
    """
    if type(estimator) not in get_args(schema.Storable.__value__):
        raise TypeError(
            "Only InnovationICA, NonlinearPathICA and SourceCalibration can be saved, not "
            f"{type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    archive.write(path, {"format": FORMAT, "version": VERSION} | schema.describe(estimator))


def load(path: str | os.PathLike) -> schema.Storable:
    """Read an estimator that `save` wrote, in this release or an earlier one. Runs no code.

    Raises `ValueError` if the file is damaged, of another kind, or from a newer release.
    """
    with open(path, "rb") as file:
        try:
            with archive.read(file) as document:
                if document["format"] != FORMAT:
                    raise KeyError("format")
                if (version := document["version"]) <= VERSION:
                    for earlier in range(version, VERSION):
                        document = MIGRATIONS[earlier](document)
                    return schema.restore(document)
        # The parsers of zip, NumPy and JSON raise a dozen kinds of error between them.
        except Exception as error:
            raise ValueError(
                f"{path} is not a skpathica model file, or it is damaged or truncated: {error}"
            ) from error
    raise ValueError(
        f"{path} has format version {version}, which is newer than this release reads "
        f"({VERSION}). Upgrade skpathica."
    )
