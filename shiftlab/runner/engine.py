"""Where trials are computed. This is the one process; `cluster` has the other engine."""

from collections.abc import Iterable, Iterator
from typing import Any

from shiftlab.runner import trials
from shiftlab.runner.dependencies import Dependencies
from shiftlab.runner.experiment import Plan


def execute_job(plan: Plan, function: str, job: tuple) -> tuple[Any, Dependencies]:
    """`trials.<function>(plan, *job)`, and what this process has used for `plan` so far."""
    with plan.scope.activate():
        value = getattr(trials, function)(plan, *job)
        if function == "run":  # by now, files that the trial writes are known to be no inputs
            for path in plan.argument_paths:
                plan.scope.reads.add(path)
    return value, plan.get_dependencies()


class Engine:
    """Calls the functions of `trials` on one plan.

    Attributes:
        dependencies: What the finished jobs have used.
        library_versions: What is installed where the jobs run.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.dependencies = Dependencies()
        self.library_versions = plan.scope.libraries.versions

    def chunk(self) -> int:
        """How many trials to compute at a time."""
        return trials.default_chunk(self.plan.config.trials)

    def versions(self) -> dict[str, str]:
        """The software and the device that compute."""
        return trials.versions()

    def map(self, function: str, jobs: Iterable[tuple]) -> Iterator[tuple[tuple, Any]]:
        """Each job with `trials.<function>(plan, *job)`, in the order in which they finish."""
        for job, (value, dependencies) in self._execute_jobs(function, jobs):
            self.dependencies = self.dependencies.merge(dependencies)
            yield job, value

    def _execute_jobs(self, function: str, jobs: Iterable[tuple]) -> Iterator[tuple[tuple, Any]]:
        return ((job, execute_job(self.plan, function, job)) for job in jobs)
