"""Starting a session of new runs, or of a saved one."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rl_dropout.agents.build import warm_up
from rl_dropout.agents.frames import require_memory
from rl_dropout.agents.replay import replay_bytes
from rl_dropout.config.digests import Code
from rl_dropout.config.files import ConfigFile, Table
from rl_dropout.config.precedence import merged
from rl_dropout.config.tree import Config, differences
from rl_dropout.config.trust import refuse_imports
from rl_dropout.config.user_code import short_name
from rl_dropout.errors import UserError
from rl_dropout.storage import checkpoint
from rl_dropout.storage.folder import locked, new_folder
from rl_dropout.storage.run_folder import Provenance, RunFolder
from rl_dropout.training.assembly import Assembly, assemble
from rl_dropout.training.coverage import coverage_of, restored
from rl_dropout.training.interrupts import StopRequest, deferred_signals
from rl_dropout.training.loop import start_episode
from rl_dropout.training.session import Session
from rl_dropout.training.tracker import Tracker
from rl_dropout.training.trainee import Trainee
from rl_dropout.training.worlds import GymWorld

# Beside where it is carried out, what may change when a run is resumed.
_EXTENDABLE = {"steps", "max_episodes", "evaluate_every", "evaluation_steps"}


@contextlib.contextmanager
def start(
    configs: Sequence[Config],
    paths: Sequence[Path | None],
    rendered: bool = False,
    planned: Code | None = None,
    stop_request: StopRequest | None = None,
) -> Iterator[Session]:
    """New runs; several share one world. A path of None is a new folder under `runs/`.

    A caller with several sessions listens for signals itself, and gives each its `stop_request`.
    """
    with contextlib.ExitStack() as closing:
        world, agents, codes = _ready(configs, closing, rendered, planned)
        for chosen in filter(None, paths):
            RunFolder(chosen).require_no_run()
        # Before any folder is made, as only an observation shows how large the replay will be.
        start_episode(world, agents)
        for config, observation in zip(configs, world.observations, strict=True):
            require_memory(config.learning.replay_size, replay_bytes(config.learning, observation))
        stop_request = stop_request or closing.enter_context(deferred_signals())
        trainees: list[Trainee] = []
        for config, agent, code, path in zip(configs, agents, codes, paths, strict=True):
            name = f"{short_name(config.policy)}-{short_name(config.env)}-seed{config.seed}"
            folder = RunFolder(path or new_folder(name))
            closing.enter_context(locked(folder.path))
            folder.require_no_run()  # Again, now that no one else can be starting one.
            tracker, provenance = Tracker(world.task, config.learns_from), Provenance(code.digests)
            coverage = coverage_of(world, len(trainees))
            trainees.append(Trainee(config, agent, tracker, coverage, folder, provenance, closing))
        yield closing.enter_context(Session(world, trainees, stop_request).guarded())


@contextlib.contextmanager
def resume(
    folder: RunFolder,
    settings: Table,
    file: ConfigFile | None = None,
    trust: bool = False,
    rendered: bool = False,
    planned: Code | None = None,
) -> Iterator[Session]:
    """Continue a run. `settings` may extend it or move it, and must otherwise agree with it."""
    with contextlib.ExitStack() as closing:
        closing.enter_context(locked(folder.path))
        saved = checkpoint.read(folder.checkpoint)
        with checkpoint.interpreting(folder.checkpoint):
            config = _continued(folder, saved, file or ConfigFile(), settings, trust)
        state = saved["training"]
        world, [agent], [code] = _ready([config], closing, rendered, planned)
        assert isinstance(world, GymWorld)
        tracker = Tracker(world.task, config.learns_from)
        with checkpoint.interpreting(folder.checkpoint):
            agent.load_state_dict(state["agent"])
            tracker.load_state_dict(state["tracker"])
        world.load_state_dict(state["world"])  # An error here is the environment's own.
        if world.needs_reset:
            tracker.abandon_episode()
        coverage = coverage_of(world, 0)
        with checkpoint.interpreting(folder.checkpoint):
            coverage = restored(coverage, state["coverage"], world)
        provenance = folder.read_provenance()
        provenance.continue_with(code.digests)

        stop_request = closing.enter_context(deferred_signals())
        trainee = Trainee(config, agent, tracker, coverage, folder, provenance, closing)
        with checkpoint.interpreting(folder.checkpoint):
            trainee.recorder.load_state_dict(state["recorder"])
            trainee.evaluator.load_state_dict(state["evaluator"])
            session = Session(world, [trainee], stop_request, state["seconds"])
        if world.needs_reset and state["world"]["observation"] is not None:
            trainee.caution("It was not resumed exactly, so a fresh run would differ.")
        del saved, state  # They hold a second copy of the replay.
        yield closing.enter_context(session.guarded())


def _ready(
    configs: Sequence[Config], closing: contextlib.ExitStack, rendered: bool, planned: Code | None
) -> Assembly:
    """`planned` is the code that a study expects its worker to have."""
    assembly = assemble(configs, closing, rendered)
    if planned:
        planned.require_same_files(assembly.codes[0])
        assembly = assembly._replace(codes=[planned])
    for agent in assembly.agents:
        warm_up(agent)
    return assembly


def _continued(
    folder: RunFolder, saved: dict[str, Any], file: ConfigFile, settings: Table, trust: bool
) -> Config:
    before, state = Config().replace(**saved["config"]), saved["training"]
    if state["world"] is None:
        raise UserError(f"{folder.path} is one side of a race, and cannot be resumed alone.")
    asked = file.settings | settings
    if not trust and state["origin"] != folder.origin(before):
        refuse_imports(before, asked)
    arm = file.arm_for(asked.get("policy", before.policy)).settings if file.arms else {}
    config = Config().replace(**merged(before.flat(), file.settings, arm, settings))
    for name, (earlier, given) in differences(before, config).items():
        if name not in _EXTENDABLE:
            raise UserError(
                f"This run has {name} = {earlier!r}, so it cannot be resumed with {given!r}. "
                "Leave that setting out, or start a new run."
            )
    if config.steps < saved["step"]:
        raise UserError(
            f"This run is at step {saved['step']:,}, so steps cannot be {config.steps:,}."
        )
    return config
