"""Packs the files of import tests, to the same bytes on every run."""

import io
import zipfile


def zipped(data):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("rows.json"), data, zipfile.ZIP_DEFLATED)
    return file.getvalue()
