"""The process of a worker that has stopped ends, whatever its other threads do."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def spawn(jobs):
    def start(app, program="from streamherd.cli import main; main()", **settings):
        command = [sys.executable, "-c", program, "worker"]
        environment = {"PATH": os.environ["PATH"], **jobs.environment(attempts=1, **settings)}
        with (jobs.folder / "log").open("w") as log:
            words = [*command, f"stuck_worker:{app}"]
            jobs.processes.append(subprocess.Popen(words, cwd=FIXTURES, env=environment, stderr=log))
        return jobs.processes[-1]

    return start


def log_of(jobs):
    return (jobs.folder / "log").read_text()


@pytest.mark.parametrize("variables", [{}, {"JOIN_AT_EXIT": "1"}], ids=["plain", "atexit joins the pool"])
async def test_the_process_exits_when_a_timed_out_handler_is_stuck_in_a_thread_pool(jobs, spawn, variables):
    await jobs.add()
    assert await jobs.exit_code(spawn("waits", variables=variables)) == 1
    log = log_of(jobs)
    assert "Only a restart can end it" in log
    assert log.count("goodbye") == 1
    # Once from our handler, and once from the application's, which buffers.
    assert log.count("for these threads: uploads_0.") == 2


async def test_a_program_that_calls_run_itself_exits_too(jobs, spawn):
    await jobs.add()
    assert await jobs.exit_code(spawn("waits", "import stuck_worker; stuck_worker.waits.run()")) == 1
    assert log_of(jobs).count("goodbye") == 1


@pytest.mark.parametrize("pool", ["own", "default"])
async def test_sigterm_ends_the_process_with_0_though_a_thread_is_stuck(jobs, spawn, eventually, pool):
    await jobs.add(**{pool: 1})
    process = spawn("awaits", gracePeriodSeconds=300)
    await eventually(lambda: "hanging in eu" in log_of(jobs))
    process.terminate()
    assert await jobs.exit_code(process) == 0
    assert log_of(jobs).count("goodbye") == 1


async def test_an_ordinary_exit_gives_atexit_functions_the_time_that_they_need(jobs, spawn, eventually):
    await jobs.add()
    process = spawn("returns", variables={"GOODBYE_SECONDS": "4"})
    await eventually(lambda: "done" in log_of(jobs))
    process.terminate()
    assert await jobs.exit_code(process) == 0
    assert log_of(jobs).count("goodbye") == 1
    assert "Exiting without" not in log_of(jobs)
