"""Python's handle on `nvml.c`, the stand-in for NVIDIA's driver."""

import subprocess
from pathlib import Path

from support import need_program

NOT_LOADED, LOST = 9, 15


def build(folder):
    source, library = Path(__file__).with_suffix(".c"), folder / "libnvidia-ml.so.1"
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([need_program("cc"), *flags, source, "-o", library], check=True)
    return folder


class Driver:
    """What one node's driver answers."""

    def __init__(self, library, folder, count):
        folder.mkdir(parents=True)
        self.folder = folder
        self.env = {"LD_LIBRARY_PATH": str(library), "NVML_STAND_IN": str(folder)}
        self.set(count=count)

    def listings(self):
        """How many times it has been asked for its devices."""
        return (self.folder / "listings").stat().st_size

    def set(self, device=None, **answers):
        for name, value in answers.items():
            (draft := self.folder / "draft").write_text(str(value))
            draft.replace(self.folder / (name if device is None else f"{device}.{name}"))
