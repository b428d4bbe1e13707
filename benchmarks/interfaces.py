"""Each way into gangrun, at the usual size and ten times that. As a script, it times the API."""

import concurrent.futures
import json
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import gangrun

LINE = b"step 0000001 loss 0.6931 reward 0.5000 lr 1.0e-06 tokens/s 12345.6\n"
CALLS = """
import time, gangrun
run = gangrun.current_run()
for call in (lambda: gangrun.discovery.servers("s"), run.status):
    began = time.perf_counter()
    for _ in range(100):
        call()
    print("call", (time.perf_counter() - began) * 10)
"""


def api(launch):
    import harness

    def contestant(way, jobs):
        python = Path(launch).with_name("python")
        return lambda: json.loads(harness.output_of(python, __file__, way, str(jobs)))

    for way in (by_run, by_client, functions, by_pool):
        sizes = {f"{jobs} jobs": contestant(way.__name__, jobs) for jobs in (80, 8)}
        harness.compare(f"{way.__doc__}, s", 5, **sizes)

    def calls(servers):
        def milliseconds():
            service = {"service": True, "replicas": servers, "command": "sleep 600"}
            caller = {"controller": True, "command": ["python", "-c", {"text": CALLS}]}
            file = Path(tempfile.mkdtemp(), "run.json")
            file.write_text(json.dumps({"roles": {"s": service, "c": caller}}))
            return harness.stamps(harness.output_of(launch, file), "call")

        return milliseconds

    titles = ["`discovery.servers` from a job, ms", "`current_run().status` from a job, ms"]
    harness.compare(titles, 3, **{f"{n} servers": calls(n) for n in (80, 8)})


def commands(launch):
    from harness import compare, output_of, whole

    def dry_run(jobs):
        sizes = [f"--nnodes={jobs // 8}", "--gpus-per-node=8", "--model=m"]
        allocation = f"--allocation=sglang:d{jobs // 2}+fsdp:d{jobs // 2}"
        return whole(launch, "--dry-run", *sizes, allocation, "--no-python", "true")

    compare("a dry run, s", 5, **{f"{n} jobs": dry_run(n) for n in (10_000, 1000)})
    run = Path(tempfile.mkdtemp()) / "run"
    output_of(launch, f"--run-dir={run}", "--nproc-per-node=8", "--no-python", "true")
    record = json.loads((run / "run.json").read_text())

    def ps(runs):
        home = Path(tempfile.mkdtemp())
        for number in range(runs):
            (home / f"r{number}").mkdir()
            (home / f"r{number}/run.json").write_text(json.dumps(record | {"id": f"r{number}"}))
        return whole(launch, "ps", env={"GANGRUN_HOME": str(home)})

    compare("`launch ps`, s", 5, **{f"{n} runs": ps(n) for n in (1000, 100)})
    with (log := run / "logs/trainer.0.log").open("wb") as file:
        file.writelines([LINE * 10_000] * (2 * 10**9 // len(LINE) // 10_000))

    def piped(*command):
        return whole("sh", "-c", '"$@" | wc -l', "sh", *command)

    logs = [launch, "logs", run]
    tails = {"gangrun": [*logs, "trainer/0", "--tail=100"], "tail": ["tail", "-n100", log]}
    compare("the last 100 lines of 2 GB, s", 5, **{n: piped(*c) for n, c in tails.items()})
    follow = piped(*logs, "trainer/0", "--follow")
    compare("all 2 GB, with --follow, s", 3, gangrun=follow, cat=piped("cat", log))
    named = piped("sed", "s,^,[trainer/0] ,", log)
    compare("the same with each line's job before it, s", 3, gangrun=piped(*logs, "-f"), sed=named)
    shutil.rmtree(run)


def by_run(jobs):
    """`gangrun.launch` and `wait`, for jobs that exit at once"""
    run = gangrun.launch({"roles": {"t": {"size": jobs, "command": "true"}}}, console=False)
    assert run.wait().exit_code == 0


def by_client(jobs):
    """The same through `SchedulerClient`"""
    with gangrun.SchedulerClient("local") as client:
        client.submit_array("t", [["true"]] * jobs, jobs)
        client.wait()


def functions(jobs):
    """A function in each job, until `results` returns"""
    with gangrun.launch(
        {"roles": {"t": {"size": jobs, "function": os.getpid}}}, console=False
    ) as r:
        assert len(set(r.results("t"))) == jobs


def by_pool(jobs):
    """The same with a spawned `multiprocessing` worker for each"""
    spawn = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(jobs, spawn, max_tasks_per_child=1) as pool:
        assert len({own.result() for own in [pool.submit(os.getpid) for _ in range(jobs)]}) == jobs


if __name__ == "__main__":
    work = globals()[sys.argv[1]]
    work(1)  # It makes the imports.
    began = time.perf_counter()
    work(int(sys.argv[2]))
    print(time.perf_counter() - began)
