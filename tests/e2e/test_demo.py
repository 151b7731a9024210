import pytest
from rich.console import Console

from dev.demo import BURST, STRANDED, Demo, Tally


@pytest.mark.long
async def test_the_demo_recovers_every_entry_and_leaves_no_ghost(lab):
    demo = Demo(lab, Console(markup=False))
    tally = await demo.play()
    assert demo.recovered == STRANDED == 10_847
    assert demo.most_workers > 1
    assert (tally.sent, tally.done, tally.lost) == (STRANDED + 10 + BURST, tally.sent, 0)
    assert (tally.pending, tally.ghosts, tally.clean) == (0, 0, True)


async def test_the_demo_would_fail_if_nothing_were_recovered(lab):
    demo = Demo(lab, Console(markup=False))
    await demo.strand()
    tally = await Tally.read(demo.group)
    assert (tally.lost, tally.pending, tally.ghosts, tally.clean) == (STRANDED, STRANDED, 10, False)
