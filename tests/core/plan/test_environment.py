import json
import os

DUMP = "mark(ME, dict(os.environ))"


def environment(harness, role, inherited):
    roles = {"t": {"engine": "torch", "size": 2, "command": harness.python(DUMP), **role}}
    (harness.folder / "run.json").write_text(json.dumps({"roles": roles}))
    harness.launch("run.json", env=inherited).ends_with(0)
    return harness.await_mark("t.1")


def test_what_a_job_sees(harness):
    env = environment(harness, {}, {})
    assert env["GANGRUN_RUN_DIR"] == str(harness.folder / "run0")
    assert env["GANGRUN_RUN_ID"] == json.loads((harness.folder / "run0/run.json").read_text())["id"]
    own = [env[f"GANGRUN_{name}"] for name in ("ROLE", "INDEX", "ATTEMPT", "HOST", "NAME_RESOLVE")]
    assert own == ["t", "1", "0", "127.0.0.1", "builtin://"]
    assert int(env["GANGRUN_PORT"]) != int(env["MASTER_PORT"])


def test_the_users_values_arrive_and_beat_defaults(harness):
    inherited = {"OMP_NUM_THREADS": "7", "PYTHONPATH": "/mine", "NCCL_DEBUG": "INFO"}
    given = {"TORCH_NCCL_ASYNC_ERROR_HANDLING": "0", "TRITON_CACHE_DIR": "/mine"}
    assert environment(harness, {"env": given}, inherited).items() >= (inherited | given).items()


def test_a_nodes_own_path_can_be_extended(harness):
    given = {name: f"/opt/lib:{{env.{name}}}" for name in ("LD_LIBRARY_PATH", "UNSET_PATH")}
    env = environment(harness, {"env": given}, {"LD_LIBRARY_PATH": "/node/lib"})
    assert (env["LD_LIBRARY_PATH"], env["UNSET_PATH"]) == ("/opt/lib:/node/lib", "/opt/lib")


def test_an_outer_launcher_leaks_nothing(harness):
    outer = ["RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_USE_AGENT_STORE"]
    outer += ["SLURM_PROCID", "SLURM_NTASKS", "SLURM_CPU_BIND", "OMPI_COMM_WORLD_RANK", "PMI_RANK"]
    outer += [
        "NODE_RANK",
        "PET_NNODES",
        "GANGRUN_INDEX",
        "GANGRUN_OLD_ADDRS",
        "GANGRUN_NAME_RESOLVE",
    ]
    env = environment(harness, {}, dict.fromkeys(outer, "outer") | {"SLURM_CLUSTER_NAME": "kept"})
    assert "outer" not in env.values()
    assert env["SLURM_CLUSTER_NAME"] == "kept"


def test_compile_caches_are_local_private_and_the_same_next_time(harness):
    first, second = (environment(harness, {}, {"TMPDIR": str(harness.folder)}) for _ in range(2))
    cache = harness.folder / f"gangrun-{os.geteuid()}"
    for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
        assert first[name] == second[name]
        assert first[name].startswith(f"{cache}/")
    assert cache.stat().st_mode & 0o777 == 0o700
    assert list(cache.iterdir()) == []
