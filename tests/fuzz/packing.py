"""Several files as one input: a byte that chooses the model, and then each file's name and contents."""

import re

SEPARATOR = b"\n--8<--\n"


def packed(number, files):
    return bytes([number]) + SEPARATOR.join(name.encode() + b"\n" + contents for name, contents in files.items())


def files_in(data):
    """The contents by name. A name may have one subfolder, and cannot lead out of the folder."""
    files = {}
    for part in data[1:].split(SEPARATOR):
        name, _, contents = part.partition(b"\n")
        parts = [re.sub(rb"[^\w .%+-]", b"_", each).strip(b".").decode() for each in name[:200].split(b"/", 1)]
        if all(parts):
            files["/".join(parts)] = contents
    folders = {name.partition("/")[0] for name in files if "/" in name}
    return {name: contents for name, contents in files.items() if name not in folders}


def unpacked(data, folder):
    """The paths of the files, written into a folder."""
    folder.mkdir(exist_ok=True)
    files = {folder / name: contents for name, contents in files_in(data).items()}
    for path, contents in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(contents)
    return list(files)
