"""Real Apptainer, as an ordinary user."""

import contextlib
import shutil
from pathlib import Path

import pytest

from gangrun.testing.harness import Harness
from support import CACHE, need_program
from support.testbed import Testbed

pytestmark = pytest.mark.engines


def test_a_job_in_an_image_gets_its_words_variables_and_mounts_and_leaves_nothing(tmp_path):
    runtime = CACHE / "apptainer"
    if not runtime.exists():
        pytest.skip("`make test-engines` installs Apptainer where there is a micromamba")
    with Testbed(1) as bed:
        image = bed.folder / "image"
        for folder in ("bin", "tmp", "proc", "sys", "dev", "etc", "var/tmp"):
            (image / folder).mkdir(parents=True)
        shutil.copy(need_program("busybox"), image / "bin/sh")
        for file in ("passwd", "group", "hosts", "resolv.conf"):
            (image / "etc" / file).touch()
        # The cache may be in a home that the guest cannot enter, so that is opened on this host.
        top = Path(*runtime.parts[:2])
        reveal = f"mount -t tmpfs none {top}; mkdir -p {runtime}; mount --bind /mnt {runtime}"
        bed.sh("node1", f"mount --bind {runtime} /mnt; {reveal}")
        awkward = 'a "b" $(id) $y'
        script = (
            'echo "$(id -u)|$CUDA_VISIBLE_DEVICES|$X|$0|$(cat /data)"; setsid sleep 99 & exit 3'
        )
        role = {"image": str(image), "gpus": 2, "env": {"X": awkward}}
        role |= {
            "mounts": f"{bed.folder}/ssh_config:/data",
            "command": ["sh", "-c", script, awkward],
        }
        site = bed.ssh_site("--hosts", "guest@node1", "--gpus-per-node", "2")
        with contextlib.closing(Harness(site, tmp_path)) as harness:
            launch = harness.run({"w": role}, ssh={"setup": f"PATH=$PATH:{runtime}/bin"}).ends_with(
                3
            )
        assert f"4242|0,1|{awkward}|{awkward}|Host *" in launch.stdout
        assert "sleep\x0099" not in bed.sh("node1", "cat /proc/[0-9]*/cmdline", check=False)
