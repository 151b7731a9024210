"""What the manual tells people to type does what it says."""

import re

from dev.shell import ROOT
from streamherd.streams.scripts import script

CONTRACT = (ROOT / "docs/worker-contract.md").read_text()


def documented_keys():
    table = re.findall(r"^\| \d+ \| (.*?) \|", (ROOT / "docs/key-layout.md").read_text(), re.MULTILINE)
    delayed, *purposes = (cell.strip("`") for cell in table[2:])
    own = [f"streamherd:v1:{{jobs}}:workers:{purpose}" for purpose in purposes]
    return ["jobs", "streamherd:{jobs}:workers:dead-letters", delayed.replace("LOCATED", "{jobs}"), *own]


async def test_a_worker_in_another_language_can_follow_the_contract(jobs):
    keys, rules = documented_keys(), re.search(r'^\{"initial": 5000.*', CONTRACT, re.MULTILINE)[0]
    assert [key.encode() for key in keys] == list(jobs.group.keys.for_scripts())

    async def run(name, *arguments):
        return await jobs.redis.eval(
            script(name).source, 12, *keys[:12], "workers", rules, "pod-0", *arguments
        )

    await jobs.group.ensure()
    assert (await run("join", "mine", 15000, ""))[1] == 0
    assert await run("join", "another", 15000, "") is None
    assert (await run("renew", "mine", 15000, "pod-0"))[1] == 0
    assert await run("renew", "another", 15000, "pod-0") is None

    failed, void, unstarted = await jobs.add(3)
    await jobs.redis.xreadgroup("workers", "pod-0", {"jobs": ">"})
    verdicts = (
        (failed, "error", "Oops", "", ""),
        (void, "permanent", "Void", "why", ""),
        (unstarted, "none", "", "", ""),
    )
    assert await run("give_up", *(word for verdict in verdicts for word in verdict)) == [2, 1]
    assert await jobs.redis.xreadgroup("workers", "pod-0", {keys[9]: ">"})
    assert await run("take", 10) == [[unstarted, [b"n", b"2"], 1, 0]]
    assert await jobs.pending() == {
        "streamherd:waiting": {failed: 1},
        "streamherd:condemned": {void: 1},
        "pod-0": {unstarted: 1},
    }


async def test_the_first_example_of_the_library_is_a_worker(jobs, capsys):
    module = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.DOTALL)[1], module)
    configuration = re.search(r"```json\n(.*?)```", CONTRACT, re.DOTALL)[1].replace("orders", "jobs")
    [entry_id] = await jobs.add()
    async with jobs.running(module["app"], variables={"STREAMHERD_CONFIG": configuration}):
        await jobs.drained()
    assert capsys.readouterr().out == f"{entry_id.decode()} {{b'n': b'0'}}\n"
