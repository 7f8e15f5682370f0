"""Starting a session of new runs, or of a saved one."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rl_dropout.agent.agent import Agent
from rl_dropout.agent.building import with_saved_agent
from rl_dropout.config.digests import Code, DigestsBeforeUse, require_same_data, with_environment
from rl_dropout.config.files import ConfigFile
from rl_dropout.config.identity import conflicts
from rl_dropout.config.layers import Table
from rl_dropout.config.opened_files import files_read
from rl_dropout.config.resolve import resolve_resumed
from rl_dropout.config.tree import Config
from rl_dropout.config.trust import refuse_imports
from rl_dropout.config.user_code import short_name
from rl_dropout.errors import UserError
from rl_dropout.learning.frames import require_memory
from rl_dropout.storage import checkpoint
from rl_dropout.storage.folder import locked, new_folder
from rl_dropout.storage.run_folder import Provenance, RunFolder
from rl_dropout.training.environments import share_normalisation
from rl_dropout.training.interrupts import StopRequest, deferred_signals
from rl_dropout.training.listeners.coverage import coverage_of, restored
from rl_dropout.training.listeners.tracker import Tracker
from rl_dropout.training.listeners.world_state import WorldState
from rl_dropout.training.loop import start_episode
from rl_dropout.training.run import Run
from rl_dropout.training.session import Session
from rl_dropout.training.setup import world_and_agents
from rl_dropout.training.worlds import World
from rl_dropout.training.wrapper_state import require_no_own_statistics

_TRAINING = DigestsBeforeUse()

logger = logging.getLogger(__name__)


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
        files = closing.enter_context(files_read())
        world, agents, codes = _ready(configs, closing, rendered, planned)
        for agent, code in zip(agents, codes, strict=True):
            source = agent.warm_start()
            share_normalisation(world.env, agent.encoder, keeps_learning=not agent.config.is_fixed)
            if planned and not source.items() <= planned.digests.items():
                raise UserError("init_from is not as it was when the study began. Run it again.")
            code.digests = code.digests | source
        if not planned:  # A study has checked already.
            require_no_own_statistics(configs[0], world.env)
        for chosen in filter(None, paths):
            RunFolder(chosen).require_no_run()
        # Before any folder is made, as only an observation shows how large the replay will be.
        start_episode(world, agents)
        for agent in agents:
            require_memory(agent.config.learning.replay_size, agent.statistics.replay_bytes)
        stop_request = stop_request or closing.enter_context(deferred_signals())
        runs: list[Run] = []
        for config, agent, code, path in zip(configs, agents, codes, paths, strict=True):
            name = f"{short_name(config.name)}-{short_name(config.env)}-seed{config.seed}"
            folder = RunFolder(path or new_folder(name))
            closing.enter_context(locked(folder.path))
            folder.require_no_run()  # Again, now that no one else can be starting one.
            tracker = _tracker(world, agent)
            coverage = coverage_of(world, agent, len(runs))
            runs.append(
                Run(agent, tracker, coverage, folder, Provenance(code.digests), files, closing)
            )
        yield closing.enter_context(Session(world, runs, stop_request).guarded())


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
        files = closing.enter_context(files_read())
        world, [agent], [code] = _ready([config], closing, rendered, planned, saved)
        tracker, world_state = _tracker(world, agent), WorldState(world, agent)
        with checkpoint.interpreting(folder.checkpoint):
            agent.load_state_dict(state.get("replaying_agent", state["agent"]))
            tracker.load_state_dict(state["tracker"])
            agent.encoder.carry(saved)
            share_normalisation(world.env, agent.encoder, keeps_learning=not config.is_fixed)
        is_exact = world_state.go_back(state["world"])  # An error here is the environment's own.
        if not is_exact:
            tracker.abandon_episode()
        with checkpoint.interpreting(folder.checkpoint):
            coverage = restored(coverage_of(world, agent), state["coverage"], is_exact)
        provenance = folder.read_provenance()
        for caution in provenance.continue_with(code.digests):
            logger.warning("Caution: %s", caution)

        stop_request = closing.enter_context(deferred_signals())
        run = Run(agent, tracker, coverage, folder, provenance, files, closing)
        with checkpoint.interpreting(folder.checkpoint):
            run.recorder.load_state_dict(state["recorder"])
            run.evaluator.load_state_dict(state["evaluator"])
            session = Session(world, [run], stop_request, state["seconds"])
        session.world_state = world_state
        if not is_exact:
            run.caution("It was not resumed exactly, so a fresh run would differ.")
        if lost := agent.statistics.lost_attributes:
            run.caution(
                f"It was resumed without its attribute {', '.join(lost)}, which cannot be saved. "
                "If that changes in a run, write state_dict and load_state_dict."
            )
        del saved, state  # They hold a second copy of the replay.
        yield closing.enter_context(session.guarded())


def _tracker(world: World, agent: Agent) -> Tracker:
    return Tracker(world.task, agent.config.learns_from, agent.config.track, agent.is_greedy)


def _ready(
    configs: Sequence[Config],
    closing: contextlib.ExitStack,
    rendered: bool,
    planned: Code | None,
    saved: dict[str, Any] | None = None,
) -> tuple[World, list[Agent], list[Code]]:
    """`planned` is the code that a study has sent to this worker."""
    configs = list(map(with_saved_agent, configs))
    codes = [planned or closing.enter_context(_TRAINING.of(config)) for config in configs]
    world, agents = world_and_agents(configs, closing, rendered, saved)
    if planned:
        require_same_data(planned, configs[0], world.task)
    else:
        pairs = zip(codes, configs, strict=True)
        codes = [with_environment(code, config, world.task) for code, config in pairs]
    for agent in agents:
        agent.warm_up()
    return world, agents, codes


def _continued(
    folder: RunFolder, saved: dict[str, Any], file: ConfigFile, settings: Table, trust: bool
) -> Config:
    before, state = Config().replace(**saved["config"]), saved["training"]
    if state.get("world") is None:
        what = "one side of a race" if "world" in state else "an agent without a run"
        raise UserError(f"{folder.path} is {what}, and cannot be resumed alone.")
    if not trust and not folder.is_from_here(state["origin"], before):
        refuse_imports(before, file.settings | settings)
    config = resolve_resumed(before, file, settings)
    for name, (earlier, given) in conflicts(before, config).items():
        raise UserError(
            f"This run has {name} = {earlier!r}, so it cannot be resumed with {given!r}. "
            "Leave that setting out, or start a new run."
        )
    if config.steps < saved["step"]:
        raise UserError(
            f"This run is at step {saved['step']:,}, so steps cannot be {config.steps:,}."
        )
    return config
