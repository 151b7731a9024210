"""Tables and the plot."""

from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as pyplot

from bench.scaling import results, sides
from bench.scaling.results import Record, spread
from bench.scaling.traces import SHAPES, ideal_cost

_COLOURS = {
    sides.FLOOR: "#777777",
    sides.STREAMHERD: "#0072b2",
    sides.TUNED: "#e69f00",
    sides.DEFAULT: "#cc79a7",
}


def _by_side(records: list[Record]) -> dict[str, list[Record]]:
    found = defaultdict(list)
    for record in records:
        found[record["side"]].append(record)
    return {side: found[side] for side in _COLOURS if side in found}


def burst(directory: Path) -> None:
    rows = [
        (side, len(runs), spread((r["asked"] for r in runs), 2), spread(r["drained"] for r in runs))
        for side, runs in _by_side(results.load(directory, "lump-")).items()
    ]
    results.show(("side", "runs", "all asked for, s", "drained, s"), rows)


def traces(directory: Path) -> None:
    rows = []
    for shape in SHAPES:
        contenders: dict[str, list[Record]] = defaultdict(list)
        for run in results.load(directory, f"trace-{shape}-"):
            side = run["side"]
            contenders[side if side == sides.STREAMHERD else f"{side} {run['lag_count']}"].append(run)
        ours = {run["seed"]: run for run in contenders.get(sides.STREAMHERD, [])}
        for seed, run in ours.items():
            contenders["simulator"].append(run | run["simulated"])
            ideal = ideal_cost(shape, seed, delay=sides.OURS.scale_down_delay.seconds)
            contenders["ideal"].append(run | {"p99": None, "replica_seconds": ideal})
        for name, runs in contenders.items():
            pairs = [(ours[r["seed"]], r) for r in runs if r["seed"] in ours and name != sides.STREAMHERD]
            rows.append(
                (
                    shape,
                    name,
                    spread(run["p99"] for run in runs if run["p99"]),
                    spread((run["replica_seconds"] for run in runs), 0),
                    spread((run["work_seconds"] / run["replica_seconds"] * 100 for run in runs), 0),
                    *(
                        spread((one[figure] / other[figure] for one, other in pairs if other[figure]), 2)
                        for figure in ("p99", "replica_seconds")
                    ),
                )
            )
    columns = ("trace", "side", "p99 wait, s", "replica-seconds", "busy, %", "our wait ÷ it", "our cost ÷ it")
    results.show(columns, rows)


def plot(directory: Path, file: Path) -> None:
    """The first run of each trace, so that none is picked for its looks."""
    prefixes = {"6,000 at once": "lump-"} | {shape: f"trace-{shape}-" for shape in SHAPES}
    panels = {
        title: found for title, prefix in prefixes.items() if (found := results.load(directory, prefix))
    }
    figure, axes = pyplot.subplots(
        len(panels), 2, figsize=(11, 2.1 * len(panels)), layout="constrained", squeeze=False
    )
    for (title, records), (backlog, replicas) in zip(panels.items(), axes, strict=True):
        for side, (run, *_) in reversed(_by_side(records).items()):
            at, waiting, size = zip(*run["samples"], strict=True)
            backlog.plot(at, waiting, color=_COLOURS[side], linewidth=1.2, label=side)
            replicas.step(at, size, where="post", color=_COLOURS[side], linewidth=1.2)
        backlog.set(title=f"{title}: backlog", xlabel="seconds")
        replicas.set(title=f"{title}: replicas", xlabel="seconds", ylim=(0, 17), yticks=range(0, 17, 4))
    lines = {line.get_label(): line for backlog, _ in axes for line in backlog.lines}
    figure.legend(handles=lines.values(), loc="outside upper center", ncols=len(lines), frameon=False)
    figure.savefig(file, dpi=90)
