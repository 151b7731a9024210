"""What is kept of a run, for finding the cause of whatever its audit shows."""

import contextlib
import dataclasses
import json
from pathlib import Path
from typing import BinaryIO

from chaos.history import History
from chaos.stage import Stage


class Evidence:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._logs: dict[Path, BinaryIO] = {}

    def hold_logs(self) -> None:
        """An open file outlives the kubelet's clearing away of dead containers."""
        for path in self._stage.cluster.directory.glob(f"node*/log/pods/{self._stage.namespace}*/*/*.log"):
            with contextlib.suppress(FileNotFoundError):
                if path not in self._logs:
                    self._logs[path] = path.open("rb")

    def write(self, history: History, output: Path) -> None:
        output.mkdir(parents=True, exist_ok=True)
        events = [{"at": strike.began, **dataclasses.asdict(strike)} for strike in history.strikes]
        events += [{"at": each.began, "outage": dataclasses.asdict(each)} for each in history.outages]
        events += [{"at": each.began, "trouble": dataclasses.asdict(each)} for each in history.troubles]
        events += [{"at": each.began, "without workers": each.group} for each in history.without_workers]
        for orphans in history.orphans:
            waited = round(history.until_done(orphans), 2)
            events.append(
                dataclasses.asdict(orphans) | {"numbers": sorted(orphans.numbers), "waited": waited}
            )
        lines = [json.dumps(event) for event in sorted(events, key=lambda event: event["at"])]
        (output / "timeline.jsonl").write_text("\n".join(lines))
        (output / "ledger.txt").write_bytes(b"\n".join(history.records))
        (output / "renewals.json").write_text(json.dumps(history.renewals))
        (output / "memory.json").write_text(json.dumps(history.memory))
        self.hold_logs()
        with (output / "pods.log").open("wb") as file:
            for path, log in sorted(self._logs.items()):
                with log:
                    file.write(b"==> %s %s\n%s" % (path.parts[-3].encode(), path.name.encode(), log.read()))
        described = self._stage.cluster.kubectl("describe", "scg", "--namespace", self._stage.namespace)
        (output / "describe.txt").write_text(described)
