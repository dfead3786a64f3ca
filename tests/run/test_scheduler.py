"""Single trials through the scheduler, as blame, `mutate` and `suggest` run them."""

from contextlib import contextmanager

import pytest

from agent_eval.core.masking import Secrets
from agent_eval.core.options import Options
from agent_eval.pipeline import plan_and_bind
from agent_eval.repo.local import open_sides
from agent_eval.run.scheduler import REDRAWS, Scheduler
from agent_eval.run.suite_runner import suite_runners
from agent_eval.runtime.session import open_session
from tests.support.project import ORDINARY, behaviour, cases


@contextmanager
def suite_that_crashes(project, times):
    count = str(project.root / "count")
    crash = f"open({count!r}, 'a').write('.')\nif os.path.getsize({count!r}) <= {times}: sys.exit('crashed')"
    project.start(cases(ORDINARY)).write(behaviour(crash))
    with open_session(Secrets()) as session:
        plan = plan_and_bind(
            open_sides(session, folder=project.path, base="main", head=None), Options(), session
        )
        yield suite_runners(plan, plan.selections, session)[0]


@pytest.mark.parametrize(("crashes", "passed"), [(REDRAWS, True), (REDRAWS + 1, False)])
def test_an_errored_trial_is_drawn_again_a_few_times(project, crashes, passed):
    with suite_that_crashes(project, crashes) as suite:
        [(_, trial)] = Scheduler().run(suite, suite.runners[1], list(suite.cases.values()))
        assert (trial.passed, trial.error is None) == (passed, passed)
        assert len(suite.session.agent_calls) == REDRAWS + 1
