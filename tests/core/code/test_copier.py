"""The copier, in a snapshot and on hosts: it runs the latest code, and loses nothing of a job's."""

import contextlib
import itertools
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gangrun import CodeSync, ProcessStream, Refusal, Request
from gangrun.agent.code.manifest import Copy, offer_of, reader_of
from gangrun.code import snapshot
from support import ROOT

NAMES = ["train.py", "checkpoint", "lib/model.py", "lib/deep/state", "out/last"]
_times = itertools.count(10**18, 10**9)


def edit(path, text, mode=0o644):
    """As a user does: well before any job runs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    os.utime(path, ns=(next(_times),) * 2)


def contents(folder):
    return {name: (folder / name).read_text() for name in NAMES if (folder / name).exists()}


class Snapshots:
    """`resume` and `rerun` keep the code of the last `restart`."""

    renews_on = ("restart",)

    def __init__(self, root):
        self._root, self._runs, self.said = root, itertools.count(), []
        self.copy = root / "first"
        self.restart()

    def restart(self):
        self.said += snapshot.renew(os.getcwd(), str(self.copy), [])

    def resume(self):
        pass

    def rerun(self):
        earlier, self.copy = self.copy, self._root / f"rerun{next(self._runs)}"
        snapshot.take_over(str(earlier), os.getcwd(), str(self.copy))

    def close(self):
        pass


class Hosts:
    """One run at a time on a host that keeps its copy."""

    renews_on = ("restart", "resume", "rerun")

    def __init__(self, root):
        self.root, self.said, self.host = root, [], "host"
        self._run, self._earlier = 0, -1
        self.begin()

    def disk(self, host):
        return self.root / "disk"

    def open(self, host):
        env = {"XDG_CACHE_HOME": str(self.disk(host))}
        return Path(
            self.sync.folder_on(host, lambda args: ProcessStream([sys.executable, *args], env))
        )

    def begin(self):
        own, earlier = (f"run{number}" for number in (self._run, self._earlier))
        folders = {"directory": f"{self.root}/{own}", "earlier_directory": f"{self.root}/{earlier}"}
        self.sync = CodeSync(
            Request(run_id=own, earlier_id=earlier, say=self.said.append, **folders)
        )
        self.copy = self.open(self.host)

    def restart(self):
        self.sync.renew([self.host])

    def resume(self):
        self.close()
        self.begin()

    def rerun(self):
        self.close()
        self._earlier, self._run = self._run, self._run + 1
        self.begin()

    def close(self):
        self.sync.close()


class Pods(Hosts):
    """Each start of the run has a new host, with a disk of its own."""

    def disk(self, host):
        return self.root / host

    def begin(self):
        old, self.host = self.host, f"{self.host}+"
        super().begin()
        if old != "host":
            self.said.append(self.sync.carry_outputs(old, self.host, can_ask_old=False))

    def close(self):
        self.sync.fetch_outputs(self.host)
        super().close()
        shutil.rmtree(self.disk(self.host))


@contextlib.contextmanager
def project(kind, **files):
    before = os.getcwd()
    with tempfile.TemporaryDirectory() as root:
        (source := Path(root, "source")).mkdir()
        for name, text in files.items():
            edit(source / name, text)
        os.chdir(source)
        try:
            with contextlib.closing(kind(Path(root))) as run:
                yield source, run
        finally:
            os.chdir(before)


STEPS = st.lists(
    st.tuples(
        st.sampled_from(
            ["edit", "chmod", "delete", "write", "rename", "restart", "resume", "rerun"]
        ),
        st.sampled_from(NAMES),
    ),
    min_size=6,
    max_size=16,
)


@pytest.mark.parametrize("kind", [Snapshots, Hosts, Pods])
@settings(max_examples=30)
@given(steps=STEPS)
def test_no_byte_of_a_jobs_is_lost_and_each_start_has_the_latest_code(kind, steps):
    with project(kind, **dict.fromkeys(NAMES[:3], "v000")) as (source, run):
        code, modes, written = contents(source), {}, {}
        for number, (step, name) in enumerate([*steps, ("restart", "")]):
            text = f"v{number + 1:03}"  # All are of one size.
            if step == "edit":
                edit(source / name, text)
            elif step == "chmod" and (source / name).exists():
                (source / name).chmod(0o755)
            elif step == "delete":
                (source / name).unlink(missing_ok=True)
            elif step in ("write", "rename"):
                (path := run.copy / name).parent.mkdir(parents=True, exist_ok=True)
                (draft := path.with_suffix(".tmp") if step == "rename" else path).write_text(text)
                draft.replace(path)
                written[name] = text
            elif step in ("restart", "resume", "rerun"):
                getattr(run, step)()
                if step in kind.renews_on:
                    code = contents(source)
                    modes = {n: os.access(source / n, os.X_OK) for n in code}
                assert contents(run.copy) == code | written
                for own in modes.keys() - written.keys():
                    assert os.access(run.copy / own, os.X_OK) == modes[own]


@pytest.mark.parametrize("kind", [Snapshots, Hosts])
def test_the_user_is_told_only_if_both_sides_changed_a_file_and_can_overrule_the_job(kind):
    with project(kind, checkpoint="0", config="a", stale="0") as (source, run):
        for name in ("checkpoint", "config", "stale"):
            (run.copy / name).write_text("job")
        run.restart()
        assert not run.said
        edit(source / "config", "b")
        (source / "stale").unlink()
        run.restart()
        [said] = run.said
        assert "changed config, stale; the job's stays" in said
        (run.copy / "config").unlink()
        run.restart()
        assert [(run.copy / name).read_text() for name in ("config", "stale")] == ["b", "job"]
        assert len(run.said) == 1


@pytest.mark.parametrize("kind", [Snapshots, Hosts])
def test_nothing_is_written_or_removed_through_a_jobs_link(kind, tmp_path):
    with project(kind, **{"lib/a": "1", "lib/b": "1"}) as (source, run):
        shutil.move(run.copy / "lib", tmp_path / "moved")
        (run.copy / "lib").symlink_to(tmp_path / "moved")
        edit(source / "lib/a", "2")
        (source / "lib/b").unlink()
        run.restart()
        assert [file.read_text() for file in (tmp_path / "moved").iterdir()] == ["1", "1"]
        assert "lib/a" in run.said[0]


@pytest.mark.parametrize("kind", [Snapshots, Hosts])
def test_a_file_may_become_a_folder_and_back(kind):
    with project(kind, lib="1") as (source, run):
        (source / "lib").unlink()
        edit(source / "lib/a", "2")
        run.restart()
        edit(run.copy / "lib/__pycache__/a.pyc", "")
        assert (run.copy / "lib/a").read_text() == "2"
        shutil.rmtree(source / "lib")
        edit(source / "lib", "3")
        run.restart()
        assert ((run.copy / "lib").read_text(), run.said) == ("3", [])


@pytest.mark.parametrize("kind", [Snapshots, Hosts])
def test_credentials_are_not_copied(kind):
    secret = [
        ".ssh/id_rsa",
        ".netrc",
        "sub/.aws/credentials",
        ".config/gcloud/a",
        "keys/id_ed25519",
    ]
    files = dict.fromkeys(secret, "secret") | {".config/mine": "", "ssh/keys.py": ""}
    with project(kind, **files) as (_, run):
        copied = {
            str(Path(top, name).relative_to(run.copy))
            for top, _, names in os.walk(run.copy)
            for name in names
            if not Path(top, name).is_symlink()
        }
        assert copied == {".config/mine", "ssh/keys.py"}
        assert "not copied: .config/gcloud, .netrc, .ssh, keys/id_ed25519, sub/.aws" in run.said[0]


def test_a_second_run_at_the_same_time_sees_the_firsts_checkpoints_and_a_rerun_its_own():
    with project(Hosts, checkpoint="0", **{"train.py": "1"}) as (source, first):
        (first.copy / "checkpoint").write_text("100")
        edit(source / "train.py", "2")
        second = Hosts.__new__(Hosts)
        vars(second).update(vars(first), _run=7)
        second.begin()
        with contextlib.closing(second):
            assert contents(second.copy) == {"train.py": "2", "checkpoint": "100"}
            assert contents(first.copy)["train.py"] == "1"
            (second.copy / "checkpoint").unlink()
            (second.copy / "checkpoint").write_text("200")
            first.close()
            second.rerun()
            assert contents(second.copy)["checkpoint"] == "200"


def test_a_pod_that_is_lost_with_its_files_leaves_the_older_ones_and_says_so():
    with project(Pods) as (_, run):
        (run.copy / "checkpoint").write_text("100")
        run.resume()
        (run.copy / "checkpoint").write_text("200")
        Hosts.close(run)
        run.begin()
        assert contents(run.copy) == {"checkpoint": "100"}
        assert (
            run.said[-1]
            == "what jobs wrote on host++ is lost; host+++ has the older files of host+"
        )


def test_a_file_that_cannot_be_read_is_named_and_the_next_try_works():
    with project(Hosts, a="1") as (source, run):
        edit(source / "a", "2")
        listed = run.sync._list
        run.sync._list = lambda: (listed(), (source / "a").unlink())[0]
        with pytest.raises(Refusal, match=r"host: sync failed: .*a: No such file"):
            run.restart()
        run.sync._list = listed
        edit(source / "a", "3")
        run.restart()
        assert ((run.copy / "a").read_text(), run.said) == ("3", [])


def test_a_copier_that_is_killed_does_not_take_its_own_files_for_a_jobs(tmp_path, monkeypatch):
    def update():
        offer = offer_of(str(tmp_path / "source"), ["a"])
        return Copy(str(tmp_path / "copy")).update(offer, reader_of(str(tmp_path / "source")))

    edit(tmp_path / "source/a", "1")
    saves = iter([Copy._save, lambda _: None])
    with monkeypatch.context() as patch:
        patch.setattr(Copy, "_save", lambda copy: next(saves)(copy))
        update()
    edit(tmp_path / "source/a", "2")
    assert (update(), (tmp_path / "copy/a").read_text()) == ([], "2")


@pytest.mark.parametrize("name", ["../out", "/etc/x", "a/../../b"])
def test_a_host_cannot_name_a_file_outside_the_folder(tmp_path, name):
    with pytest.raises(ValueError, match="not a path within"):
        Copy(str(tmp_path / "copy")).update({name: [1, 1, 0o600]}, lambda _: [[b"x"]])


def test_a_snapshot_of_format_1_is_renewed(tmp_path):
    shutil.copytree(ROOT / "tests/data/format-1-by-0.2", run := tmp_path / "run")
    for name, (_, moment) in json.loads((run / "code.json").read_text()).items():
        os.utime(run / "code" / name, ns=(moment, moment))
    (run / "code/serve.sh").write_text("a job's")
    edit(tmp_path / "source/train.py", "new")
    [said] = snapshot.renew(str(tmp_path / "source"), str(run / "code"), [])
    assert "changed serve.sh;" in said
    assert (run / "code/train.py").read_text() == "new"
