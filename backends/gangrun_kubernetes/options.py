"""The keys of a run file's `kubernetes` section."""

from collections.abc import Mapping, Sequence

import attrs

from gangrun import Count, Duration, Size


@attrs.frozen(kw_only=True)
class Options:
    """The `kubernetes` section. `docs/kubernetes.md` explains each key."""

    image: str | None = None
    namespace: str | None = None
    context: str | None = None
    kubeconfig: str | None = None
    pod_template: str | None = None
    labels: Mapping[str, str] = attrs.field(factory=dict)
    gpu_resource: str = "nvidia.com/gpu"
    cpus_per_gpu: Count = 4
    mem_per_gpu: Size | None = None
    pod_timeout: Duration = 900.0
    sync: bool | None = None
    workdir: str | None = None
    python: str = "python3"
    setup: Sequence[str] = ()
    forward: Sequence[str] = ()

    @property
    def syncs(self) -> bool:
        return not self.workdir and self.sync is not False
