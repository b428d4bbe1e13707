"""Acting on a gang's answers once they are in, and making the reply to `launch why`."""

from gangrun.jobs import JobState
from gangrun.policy import actions
from gangrun.policy.gangs.lifecycle import LIVE, Phase
from gangrun.policy.stalls import hangs, notices, stacks, stragglers, survey, waits
from gangrun.policy.stalls.verdict import Process, Verdict
from gangrun.policy.state import GangEntry, Question, State
from gangrun.policy.step import Step
from gangrun.why import Stall, Straggler, Why
from gangrun.wording import listed, span

_SHORTEST_STALL = 5.0
_Answers = dict[str, list[Process]]


def ask(step: Step, command_id: int) -> None:
    state = step.state
    if not state.question:
        gangs = [gang for role in state.roles for gang in state.gangs_in(role, *LIVE)]
        state.question = Question({gang.name for gang in gangs})
        for gang in gangs:
            survey.begin(step, gang)
    state.question.askers.append(command_id)


def finish_surveys(step: Step) -> None:
    state, question = step.state, step.state.question
    for name, own in list(state.surveys.items()):
        if own.awaited and state.now < own.deadline:
            continue
        del state.surveys[name]
        gang = state.jobs[name].gang if name in state.jobs else None
        if gang and gang.phase in LIVE:
            _on_surveyed(step, gang, own.answers)
        if question:
            question.awaited.discard(name)
    if question and not question.awaited:
        stalls = sorted([*question.stalls, *waits.of_run(step)], key=lambda s: not s.culprits)
        slow = sorted(question.stragglers, key=lambda straggler: -straggler.slowdown)
        answer, state.question = Why(stalls, slow, question.stacks, question.notes), None
        step.actions += (actions.Reply(asker, answer) for asker in question.askers)


def _on_surveyed(step: Step, gang: GangEntry, answers: _Answers) -> None:
    state = step.state
    if state.silent_nodes_of(gang):  # Its ranks would seem to be absent.
        return
    found = survey.verdict(gang, answers)
    if state.question and gang.name in state.question.awaited:
        _add(state, state.question, gang, answers, found)
    notices.on_surveyed(step, gang, found)
    if gang.role.spec.hang_timeout and gang.phase is Phase.UP:
        hangs.on_surveyed(step, gang, answers, found)


def _add(
    state: State, question: Question, gang: GangEntry, answers: _Answers, found: Verdict | None
) -> None:
    role, is_watched = gang.role.name, notices.is_watched(gang)
    running = [job.name for job in gang.jobs if job.state is JobState.RUNNING]
    # A wait that this run has had before, and got over, is not yet a stall.
    usual = 1.2 * state.longest_waits.get(role, 0)
    least = min(max(_SHORTEST_STALL, usual), notices.LONG_WAIT)
    moved_at = survey.progressed_at(state, answers)
    if not (found and (found.is_deadlock or (is_watched and found.seconds >= least))):
        found = None if found and is_watched else _of_stillness(state, gang, answers, least)
    question.notes += _blind_spots(gang, running, answers)
    if found:
        jobs = dict.fromkeys([*found.culprits, *running])
        texts = {job: stacks.text(answers[job]) for job in jobs if job in answers}
        question.stalls.append(Stall(role, found.culprits, found.waiting, found.what, texts))
    elif not moved_at:
        question.stacks |= {job: stacks.text(answers[job]) for job in running if job in answers}
    for job, slowdown in stragglers.find(answers).items() if is_watched and not found else ():
        slot = state.jobs[job].slot
        question.stragglers.append(Straggler(job, slowdown, slot.node, slot.devices))


def _of_stillness(state: State, gang: GangEntry, answers: _Answers, least: float) -> Verdict | None:
    """The verdict on a gang in which no rank is known to wait for another."""
    moved_at, jobs = survey.progressed_at(state, answers), list(answers)
    shown = (max(job.evidence.printed_at, job.evidence.heartbeat_at) for job in gang.jobs)
    still = state.now - max(moved_at, gang.watch.up_at or state.now, *shown)
    if culprits := [job for job in jobs if stacks.is_stopped(answers[job])]:
        what = f"a process of {listed(culprits, 4)} is stopped"
    elif still < least or gang.role.service or not jobs:
        return None
    elif moved_at:
        what = (
            f"no rank of {gang.role.name} waits for another, and none has begun a collective for"
            f" {span(still)}; all are at work, or wait for something outside"
        )
    else:
        culprits = stacks.unlike_the_rest(answers, surely=True)
        what = f"{gang.role.name} has printed nothing for {span(still)}"
        what += f"; all but {listed(culprits, 4)} seem to be in a collective" * bool(culprits)
    return Verdict(culprits, [job for job in jobs if job not in culprits], what, still, False)


def _blind_spots(gang: GangEntry, running: list[str], answers: _Answers) -> list[str]:
    jobs: dict[str, list[str]] = {}
    for job in running:
        for process in answers.get(job, ()):
            is_bare = not any("is_silent" in other for other in answers[job])
            if is_bare and gang.role.spec.inspect and process["name"].startswith("python"):
                why = "it was started with -I, -E or -S, or with PYTHONPATH replaced"
                jobs.setdefault(f"a Python gives no stack, as if {why}", []).append(job)
            elif note := process.get("note"):
                jobs.setdefault(note, []).append(job)
    return [f"{listed(list(dict.fromkeys(own)), 4)}: {note}" for note, own in jobs.items()]
