"""The subcommands of `launch`, such as `ps`, `status` and `stop`, each with its options."""

import argparse
import json
import sys
import time
from collections.abc import Iterable, Sequence

from gangrun.cli.parser import Parser, say
from gangrun.errors import Refusal
from gangrun.operate import views
from gangrun.operate.run_client import RunClient
from gangrun.status import RunState
from gangrun.wording import counted

_RUN = "an id, a name or a run directory"
_WATCH_INTERVAL = 2.0
_RECENT = 20


def ps(argv: Sequence[str]) -> int:
    about = "List your runs: all that are active, and the latest others."
    parser = Parser("launch ps", about, "launch ps --all")
    parser.add_argument("-a", "--all", action="store_true", help="list every run")
    parser.add_argument("--json", action="store_true", help="print a list for programs")
    options = parser.parse_args(argv)
    summaries = []
    for age, run in enumerate(reversed(RunClient.all())):
        state = RunState[run.manifest["state"]]
        if (state := run.state() if state.active else state).active or options.all or age < _RECENT:
            facts = {k: run.manifest[k] for k in ("id", "name", "backend", "created", "exit_code")}
            size = len(run.manifest["jobs"])
            facts["held"] = state.active and bool(run.manifest.get("cause"))
            summaries.append({**facts, "state": state.name, "jobs": size, "directory": run.path})
    _print([json.dumps(summaries)] if options.json else views.runs(summaries))
    return 0


def status(argv: Sequence[str]) -> int:
    parser = Parser("launch status", "Show a run's roles and jobs.", "launch status grpo --watch")
    parser.add_argument("run", metavar="RUN", help=_RUN)
    parser.add_argument("--watch", action="store_true", help="keep it up to date, until it ends")
    parser.add_argument("--json", action="store_true", help="print an object for programs")
    options = parser.parse_args(argv)
    run = RunClient.find(options.run)
    if options.watch and sys.stdout.isatty() and not options.json:
        _watch_live(run)
        return 0
    while True:
        now = run.status()
        _print([json.dumps(now)] if options.json else views.status(now))
        if not (options.watch and _sleep_if_active(now["state"])):
            return 0


def _watch_live(run: RunClient) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console()
    with Live(console=console, auto_refresh=False) as live:
        while True:
            now = run.status()
            text = Text("\n".join(views.status(now, console.height)), no_wrap=True, overflow="crop")
            for pattern, style in ((r"\bready\b", "green"), (r"(?i)\b(failed|lost)\b", "red")):
                text.highlight_regex(pattern, style)
            live.update(text, refresh=True)
            if not _sleep_if_active(now["state"]):
                break
    _print(now["report"].splitlines())


def _sleep_if_active(state: str) -> bool:
    if RunState[state].active:
        time.sleep(_WATCH_INTERVAL)
    return RunState[state].active


def why(argv: Sequence[str]) -> int:
    about = "Say what a run is waiting for, and who is slow. It harms no job."
    parser = Parser("launch why", about, "launch why grpo")
    parser.add_argument("run", metavar="RUN", help=_RUN)
    parser.add_argument("--json", action="store_true", help="print an object for programs")
    options = parser.parse_args(argv)
    answer = RunClient.find(options.run).why()
    _print([json.dumps(answer.as_data()) if options.json else str(answer)])
    return 0


def logs(argv: Sequence[str]) -> int:
    from gangrun.operate.logs import show

    parser = Parser("launch logs", "Print jobs' output.", "launch logs grpo actor/0 -f --tail 20")
    parser.add_argument("run", metavar="RUN", help=_RUN)
    parser.add_argument("job", metavar="JOB", nargs="?", help="a job or a role; all by default")
    parser.add_argument("-f", "--follow", action="store_true", help="go on until the run ends")
    parser.add_argument("-n", "--tail", metavar="N", type=_number, help="each log's last lines")
    options = parser.parse_intermixed_args(argv)
    run = RunClient.find(options.run)
    show(run, options.job, sys.stdout.buffer, follow=options.follow, tail=options.tail)
    return 0


def stop(argv: Sequence[str]) -> int:
    parser = Parser("launch stop", "End a run in order, and wait until it has.", "launch stop grpo")
    parser.add_argument("run", metavar="RUN", help=_RUN)
    parser.add_argument("--kill", action="store_true", help="skip the jobs' grace")
    options = parser.parse_args(argv)
    run = RunClient.find(options.run)
    try:
        run.stop(kill=options.kill)
    except Refusal:
        if not run.can_be_adopted():
            raise
    is_over = not (run.can_be_adopted() or run.may_have_leftovers())
    if not is_over:
        from gangrun.cli import resume  # It is slow to import.

        is_over = resume.stop(run, kill=options.kill)
    _print([f"{run.manifest['id']}: {run.state().name}"])
    return 0 if is_over else 1


def resume(argv: Sequence[str]) -> int:
    from gangrun.cli import resume

    about = "Give a run a new supervisor, which adopts the jobs that still run and starts the rest."
    parser = Parser("launch resume", about, "launch resume --detach grpo")
    parser.add_argument("run", metavar="RUN", help=_RUN)
    only = "overrides, if nothing of the run is left"
    parser.add_argument("keys", metavar="key=value", nargs="*", help=only)
    parser.add_argument("--detach", action="store_true", help="run in the background")
    options = parser.parse_intermixed_args(argv)
    return resume.resume(RunClient.find(options.run), options.keys, detached=options.detach)


def scale(argv: Sequence[str]) -> int:
    about = "Add servers, on further nodes if they need them, or drain and stop some."
    parser = Parser("launch scale", about, "launch scale grpo rollout 6")
    parser.add_argument("run", metavar="RUN", help=_RUN)
    parser.add_argument("role", metavar="ROLE", help="a service")
    parser.add_argument("count", metavar="N", type=_number, help="how many gangs it is to have")
    options = parser.parse_args(argv)
    run = RunClient.find(options.run)
    _print([run.command("scale", options.role, options.count)])
    return 0


def join(argv: Sequence[str]) -> int:
    about = "Add nodes to a live run. Each takes work that waits for it, or else is a spare."
    parser = Parser("launch join", about, "launch join grpo 'gpu[5-6]'", "launch join grpo +2")
    parser.add_argument("run", metavar="RUN", help=_RUN)
    parser.add_argument("hosts", metavar="HOST", nargs="+", help="or +N, to ask the scheduler")
    options = parser.parse_args(argv)
    _print([RunClient.find(options.run).command("join", *options.hosts)])
    return 0


def drain(argv: Sequence[str]) -> int:
    about = "Move everything off nodes, in order, and wait until they are given up."
    parser = Parser("launch drain", about, "launch drain grpo gpu3")
    parser.add_argument("run", metavar="RUN", help=_RUN)
    parser.add_argument("nodes", metavar="NODE", nargs="+", help="as launch status names it")
    options = parser.parse_args(argv)
    _print([RunClient.find(options.run).command("drain", *options.nodes)])
    return 0


def admit(argv: Sequence[str]) -> int:
    about = "Offer a server that waits for admission to the trainers, with the weights that it has."
    parser = Parser("launch admit", about, "launch admit grpo rollout/2")
    parser.add_argument("run", metavar="RUN", help=_RUN)
    parser.add_argument("job", metavar="JOB", help="a job, or a role for all that wait")
    options = parser.parse_args(argv)
    _print([RunClient.find(options.run).command("admit", options.job)])
    return 0


def restart(argv: Sequence[str]) -> int:
    about = "Stop a role in order, and start it with today's code. That spends no budget."
    parser = Parser("launch restart", about, "launch restart grpo actor args.lr=3e-6 env.SEED=2")
    parser.add_argument("run", metavar="RUN", help=_RUN)
    default = "by default what is held, or else everything"
    parser.add_argument("target", metavar="ROLE", nargs="?", help=f"a role or a job; {default}")
    parser.add_argument("keys", metavar="key=value", nargs="*", help="its command, args or env")
    options = parser.parse_args(argv)
    run = RunClient.find(options.run)
    if not (state := run.state()).active:
        raise Refusal(f"the run is {state.name}; start a new one with launch rerun {options.run}")
    _print([run.command("restart", options.target, *options.keys)])
    return 0


def wait(argv: Sequence[str]) -> int:
    about = "Wait until a run has ended, and exit with its code."
    parser = Parser("launch wait", about, "launch wait grpo && launch eval.yaml")
    parser.add_argument("run", metavar="RUN", help=_RUN)
    run = RunClient.find(parser.parse_args(argv).run)
    state, final = run.wait(), run.status()
    say(final["report"] or f"the run is {state.name}")
    return 1 if final["exit_code"] is None or state is RunState.LOST else int(final["exit_code"])


def rerun(argv: Sequence[str]) -> int:
    from gangrun.cli import running

    about = "Start a new run from an old one's spec, its folder and, if it was kept, its code."
    examples = "launch rerun grpo roles.actor.args.lr=3e-6", "launch rerun grpo --detach"
    parser = Parser("launch rerun", about, *examples)
    parser.add_argument("run", metavar="RUN", help=_RUN)
    rest = "overrides, and any options of `launch`"
    parser.add_argument("rest", metavar="key=value", nargs=argparse.REMAINDER, help=rest)
    if not argv or argv[0] in ("-h", "--help"):
        parser.parse_args(argv)
    return running.rerun(argv)


def timeline(argv: Sequence[str]) -> int:
    from gangrun.operate.timeline.history import History
    from gangrun.operate.timeline.page import page
    from gangrun.operate.timeline.trace import trace

    examples = "launch timeline grpo", "launch timeline grpo --format trace -o grpo.json"
    parser = Parser("launch timeline", "Write a run's history to one file.", *examples)
    parser.add_argument("run", metavar="RUN", help=_RUN)
    parser.add_argument("-o", "--output", metavar="FILE", help="by default, in the run directory")
    about = "a page; or trace events for Perfetto, which is the default for a FILE.json"
    parser.add_argument("--format", choices=("html", "trace"), help=about)
    options = parser.parse_args(argv)
    run = RunClient.find(options.run)
    is_trace = options.format == "trace" if options.format else str(options.output)[-5:] == ".json"
    name, write = ("trace.json", trace) if is_trace else ("timeline.html", page)
    path, text = options.output or f"{run.path}/{name}", write(History(run))
    if path == "-":
        _print([text])
        return 0
    try:
        with open(path, "w", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}; choose another with -o") from None
    _print([path])
    return 0


def doctor(argv: Sequence[str]) -> int:
    from gangrun.cli import running
    from gangrun.operate.doctor import examine

    if {"-h", "--help"} & {*argv[:1]}:
        about = "Check the nodes that a run would get, and start none of its jobs."
        example = "launch doctor --backend ssh --hosts 'gpu[1-4]' run.yaml"
        usage = "launch doctor ARGUMENTS OF A RUN"
        Parser("launch doctor", about, example, usage=usage).parse_args(argv[:1])
    options, blueprint = running.prepare(argv)
    if options.dry_run:
        raise Refusal("the doctor takes real nodes; for a plan, drop `doctor`")
    findings = examine(blueprint, say)
    lines = (
        f"{'ok' if good else 'PROBLEM':8}{node and f'{node}: '}{' '.join(text.split())}"
        for good, node, text in sorted(findings, key=lambda finding: (not finding[0], finding[1]))
    )
    problems = sum(not good for good, *_ in findings)
    _print([*lines, counted(problems, "problem")])
    return 1 if problems else 0


def plugins(argv: Sequence[str]) -> int:
    from gangrun.registry import installed

    about = "List what plugins offer, and what is broken."
    parser = Parser("launch plugins", about, "launch plugins --json")
    parser.add_argument("--json", action="store_true", help="print an object for programs")
    options, registry = parser.parse_args(argv), installed()
    if options.json:
        offers = [dict(zip(("kind", "name", "package"), o, strict=True)) for o in registry.origins]
        _print([json.dumps({"plugins": offers, "problems": registry.warnings})])
    else:
        _print([*views.table(("KIND", "NAME", "PACKAGE"), registry.origins), *registry.warnings])
    return 0


def schema(argv: Sequence[str]) -> int:
    from gangrun.registry import installed
    from gangrun.spec.schema import schema

    about = "Print a JSON Schema of the run file, for editors."
    Parser("launch schema", about, "launch schema > run.schema.json").parse_args(argv)
    found = installed()
    _print([json.dumps(schema(found.backends, found.sections, list(found.engines)), indent=2)])
    return 0


def _number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, not '{text}'")
    return int(text)


def _print(lines: Iterable[str]) -> None:
    text = "".join(f"{line}\n" for line in lines)
    sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()
