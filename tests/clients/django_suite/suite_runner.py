"""Runs Django's tests, and writes how each ended to the file that OUTCOMES names.

A line is the test's name, its outcome and a reason, with tabs between. The outcome is `passed`,
`skipped`, `unsupported` if the server's 0A000 ended it, or `failed`.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import TestCase, TestResult, TestSuite, TextTestResult

from django.test.runner import DiscoverRunner
from django.test.utils import iter_test_cases

Outcome = tuple[str, str]


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def judge(error: BaseException) -> Outcome:
    for cause in causes(error):
        if getattr(cause, "sqlstate", None) == "0A000":
            return "unsupported", str(cause).partition("\n")[0]
    return "failed", f"{type(error).__name__}: {error}".partition("\n")[0]


class Result(TextTestResult):
    """Keeps each test's first failure, since any later one is likely to follow from it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.outcomes: dict[str, Outcome] = {}

    def note(self, test: TestCase, outcome: Outcome) -> None:
        self.outcomes.setdefault(test.id(), outcome)

    def addSuccess(self, test: TestCase) -> None:
        super().addSuccess(test)
        self.note(test, ("passed", ""))

    def addSkip(self, test: TestCase, reason: str) -> None:
        super().addSkip(test, reason)
        self.note(test, ("skipped", reason))

    def addExpectedFailure(self, test: TestCase, err: Any) -> None:
        super().addExpectedFailure(test, err)
        self.note(test, ("skipped", "expected to fail"))

    def addError(self, test: TestCase, err: Any) -> None:
        super().addError(test, err)
        self.note(test, judge(err[1]))

    def addFailure(self, test: TestCase, err: Any) -> None:
        super().addFailure(test, err)
        self.note(test, judge(err[1]))

    def addSubTest(self, test: TestCase, subtest: TestCase, err: Any) -> None:
        super().addSubTest(test, subtest, err)
        if err is not None:
            self.note(test, judge(err[1]))

    def outcome(self, name: str) -> Outcome:
        set_up = f"setUpClass ({name.rpartition('.')[0]})"
        return self.outcomes.get(name) or self.outcomes.get(set_up) or ("skipped", "not run")


class Runner(DiscoverRunner):
    def get_resultclass(self) -> type[TestResult]:
        return Result

    def run_suite(self, suite: TestSuite, **kwargs: Any) -> TestResult:
        names = sorted(test.id() for test in iter_test_cases(suite))
        result = super().run_suite(suite, **kwargs)
        lines = ("\t".join((name, *result.outcome(name))) + "\n" for name in names)
        Path(os.environ["OUTCOMES"]).write_text("".join(lines))
        return result
