"""The contract of a container runtime."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gangrun.engine import Role
from gangrun.jobs import Container, Node


class Contained(NamedTuple):
    """A job that is to run in its role's image."""

    role: Role
    node: Node
    argv: Sequence[str]
    env: Mapping[str, str | None]
    has_devices: bool
    has_terminal: bool
    container: Container | None = None


class ContainerRuntime(ABC):
    """Runs jobs in images. A role's `container` names one, or else its `image` chooses."""

    programs: Sequence[str]
    """A node needs one of these. `Node.missing` tells which it lacks."""
    files: Sequence[str] = ()
    """Further paths that `Node.missing` is to tell of."""

    @abstractmethod
    def takes(self, image: str) -> bool:
        """Whether an image of this name is of its kind."""

    def problem(self, role: Role, node: Node) -> str:
        """Why the role cannot run in it on this node, with the remedy; or nothing."""
        return ""

    @abstractmethod
    def wrap(self, program: str, job: Contained) -> Contained:
        """The job with another `argv` and `env`, or with a `container`. It must do no I/O."""
