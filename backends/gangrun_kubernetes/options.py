"""The keys of a run file's `kubernetes` section."""

from collections.abc import Mapping, Sequence

import attrs

from gangrun import Count, Duration, Size


@attrs.frozen(kw_only=True)
class Options:
    """The `kubernetes` section."""

    image: str | None = None
    """The image of every pod. It is required."""
    namespace: str | None = None
    """By default, kubectl's."""
    context: str | None = None
    """By default, kubectl's."""
    kubeconfig: str | None = None
    """By default, kubectl's."""
    pod_template: str | None = None
    """A file with part of a pod's manifest, for volumes, tolerations and the rest."""
    labels: Mapping[str, str] = attrs.field(factory=dict)
    """Labels of the Job, such as Kueue's."""
    gpu_resource: str = "nvidia.com/gpu"
    """The name under which the cluster counts devices."""
    cpus_per_gpu: Count = 4
    """As for slurm."""
    mem_per_gpu: Size | None = None
    """As for slurm. If nothing states any memory, it is 8G."""
    pod_timeout: Duration = 900.0
    """How long a run that has some of its pods waits for the others, or for a replacement."""
    sync: bool | None = None
    """Copy the current folder to each pod, and run there. That is the default, unless `workdir` is
    set."""
    workdir: str | None = None
    """Where jobs run, for code in the image or on a volume. With neither this nor `sync`, it is the
    current folder if the pod has that, or else the image's."""
    python: str = "python3"
    """The interpreter."""
    setup: Sequence[str] = ()
    """As for ssh. It needs bash."""
    forward: Sequence[str] = ()
    """As for ssh. A variable that the pod has already stays; `-e` replaces it."""

    @property
    def syncs(self) -> bool:
        return not self.workdir and self.sync is not False
