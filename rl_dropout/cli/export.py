"""`export-agent`"""

from collections.abc import Sequence

from rl_dropout.cli.command import Parser, command


@command
def main(arguments: Sequence[str] | None) -> None:
    parser = Parser(
        prog="export-agent",
        description="Write an agent's greedy policy as one file that runs without rl-dropout.",
    )
    add = parser.add_argument
    add(
        "run",
        metavar="RUN",
        help="a study's or a run's folder, a saved agent, or a bundled one's name",
    )
    add("file", metavar="FILE", help="ending in .onnx or .pt2")
    add("--mask", action="store_true", help="the file also takes a mask of legal actions")
    add(
        "--mask-combinations",
        action="store_const",
        const="combinations",
        dest="mask",
        help="the same, over whole combinations of several choices",
    )
    add("--trust", action="store_true", help="import the modules that the run names")
    parsed = parser.parse(arguments)
    from rl_dropout.agent.loading import load_agent

    load_agent(parsed.run, trust=parsed.trust).export(parsed.file, mask=parsed.mask)
    print(f"Wrote {parsed.file}, and checked it against the agent.")
    if parsed.file.lower().endswith(".pt2"):
        call = f"torch.export.load({parsed.file!r}).module()(observation=rows)"
        print(f"Give its inputs by name, as in {call}.")
