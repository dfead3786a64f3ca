"""Single trials and their redraws, and when a round of pairs stops."""

from contextlib import contextmanager

import pytest

from agent_eval.core.masking import Secrets
from agent_eval.core.options import Options
from agent_eval.pipeline import plan_and_bind
from agent_eval.repo.local import open_sides
from agent_eval.run.sampling.comparison import Comparison
from agent_eval.run.sampling.sampler import Sampler
from agent_eval.run.sampling.status import RunStatus
from agent_eval.run.trials.suite_runner import REDRAWS, Job, SuiteRunner
from agent_eval.runtime.session import open_session
from tests.support.fake_model import FakeModel
from tests.support.project import ORDINARY, behaviour, cases


@contextmanager
def first_suite(project):
    with open_session(Secrets()) as session:
        plan = plan_and_bind(
            open_sides(session, folder=project.path, base="main", head=None), Options(), session
        )
        yield SuiteRunner(plan, plan.selections[0], session)


def suite_that_crashes(project, times):
    count = str(project.root / "count")
    crash = f"open({count!r}, 'a').write('.')\nif os.path.getsize({count!r}) <= {times}: sys.exit('crashed')"
    project.start(cases(ORDINARY)).write(behaviour(crash))
    return first_suite(project)


@pytest.mark.parametrize(("crashes", "passed"), [(REDRAWS, True), (REDRAWS + 1, False)])
def test_an_errored_trial_is_drawn_again_a_few_times(project, crashes, passed):
    with suite_that_crashes(project, crashes) as suite:
        [entry] = suite.cases.values()
        [(_, trial)] = suite.run([Job(entry, suite.runners[1], REDRAWS)])
        assert (trial.passed, trial.error is None) == (passed, passed)
        assert len(suite.session.agent_calls) == REDRAWS + 1


class StalledDisk:
    """A cache whose first write ends only when no more trials start, so all results wait to be collected."""

    def __init__(self, session, trials):
        self.session, self.trials, self.written = session, trials, 0

    def get(self, slot):
        return None

    def put(self, slot, trial):
        while len(self.session.agent_calls) < self.trials and not self.session.stopping.wait(0.01):
            pass
        self.written += 1


@pytest.mark.parametrize(("cap", "fits"), [(1.5, False), (2.1, True)])
def test_whether_a_round_fits_the_limit_does_not_depend_on_how_fast_results_are_collected(project, cap, fits):
    with FakeModel() as model:
        # Each trial costs a cent.
        agent = {"type": "chat", "instructions": "prompts/a.md", "price": {"input": 0, "output": 1000}}
        project.start(
            cases(ORDINARY) | {"prompts/a.md": "A"}, agent=agent | model.settings(), max_spend_usd=cap
        )
        with first_suite(project.write({"prompts/a.md": "B"})) as suite:
            disk = StalledDisk(suite.session, trials=200)
            status = RunStatus(suite.session)
            Comparison([suite], Sampler(status, disk)).draw(dict.fromkeys(suite.cases, 100))
    if fits:
        assert (status.stopped_by, disk.written) == (None, 200)
    else:
        assert "would pass `max_spend_usd`" in str(status.stopped_by)
        # It is clear after 22 trials. The other thread may be in its last one.
        assert 20 <= disk.written <= len(model.seen) <= 24
