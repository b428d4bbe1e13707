"""Finding an AReaL config on a command line, and reading it as its script will."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gangrun import Refusal, read_text

_TOP_KEY = re.compile(r"^([A-Za-z_]+) *:", re.MULTILINE)
_OLDER_MODE = re.compile(r"""^mode *: *["']?(local|ray|slurm)\b""", re.MULTILINE)
_IDENTITY = {"experiment_name", "trial_name"}


class Config:
    """Values are resolved only when asked for, since most belong to the script."""

    def __init__(self, path: str, overrides: Sequence[str]) -> None:
        import hydra

        self.path = path
        folder, name = os.path.split(os.path.abspath(path))
        if not name.endswith(".yaml"):
            raise Refusal(f"{path}: Hydra reads only files that end in .yaml; rename it")
        with self._explained(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The script will be given the same ones.
            with hydra.initialize_config_dir(folder, version_base=None):
                self._root = hydra.compose(name, list(overrides))

    def get(self, key: str, default: Any = None) -> Any:
        """Plain data. A value that is missing or null gives the default."""
        from omegaconf import OmegaConf

        with self._explained():
            value = OmegaConf.select(self._root, key, throw_on_missing=True)
            if OmegaConf.is_config(value):
                value = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
        return default if value is None else value

    def has(self, key: str) -> bool:
        return key in self._root.keys()  # noqa: SIM118  `in` alone would pass over `???`.

    def is_null(self, key: str) -> bool:
        """It is there, and null."""
        from omegaconf import OmegaConf

        with self._explained():
            return OmegaConf.select(self._root, key, default=False) is None

    def section(self, key: str) -> Mapping[str, Any]:
        if not isinstance(found := self.get(key, {}), Mapping):
            raise self.refusal(key, "expected keys with values")
        return found

    def count(self, key: str, default: int) -> int:
        if not str(found := self.get(key, default)).isdecimal():
            raise self.refusal(key, f"expected a whole number, not {found!r}")
        return int(found)

    def refusal(self, key: str, message: str) -> Refusal:
        return Refusal(f"{self.path}: {key}: {message}")

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Hydra, OmegaConf and YAML share no base class.
            raise Refusal(f"{self.path}: " + "\n".join(str(error).splitlines()[:5])) from None


def recognise(argv: Sequence[str]) -> Config | None:
    """Raises `Refusal` for a file that is AReaL's, but cannot be run in this way."""
    path, overrides = _split(argv)
    try:
        text = read_text(path or argv[0])
    except ValueError:
        return None
    keys = set(_TOP_KEY.findall(text))
    if keys >= _IDENTITY and _OLDER_MODE.search(text):
        raise Refusal(
            f"{path or argv[0]} has a top-level `mode`, so it is for AReaL's older system, which"
            " has no script; port it to AReaL v0.3 or newer, or use that system's own launcher"
        )
    if not path and keys >= _IDENTITY:
        raise Refusal(f"that is an AReaL config; write launch SCRIPT --config {argv[0]}")
    if not path or not (keys >= _IDENTITY or "defaults" in keys):
        return None
    try:
        config = Config(path, ())
    except Refusal:
        if keys >= _IDENTITY and keys & {"allocation_mode", "cluster"}:
            raise
        return None
    has_engine = config.has("actor") or config.has("rollout")
    marks = config.has("allocation_mode") or (config.has("cluster") and has_engine)
    if not (marks and all(map(config.has, _IDENTITY))):
        return None
    if ours := [word for word in overrides if word.lstrip("+").startswith("areal.mode=")]:
        raise Refusal(
            f"that is no key of the config; put --set {ours[0].lstrip('+')} before the script"
        )
    return Config(path, overrides) if overrides else config


def _split(argv: Sequence[str]) -> tuple[str, list[str]]:
    path, overrides, words = "", [], iter(argv[2 if argv[0] == "-m" else 1 :])
    for word in words:
        flag, equals, value = word.partition("=")
        if flag == "--config":
            path = value if equals else next(words, "")
        elif word.startswith("~") or (equals and not word.startswith("-")):
            overrides.append(word)
    return path, overrides
