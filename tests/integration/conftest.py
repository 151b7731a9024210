from tests.integration.fixtures.operator_process import *  # noqa: F403
from tests.integration.fixtures.workers import *  # noqa: F403
