"""Counts of the work that a solve does. Unlike seconds, they are the same on every machine."""

from collections import Counter
from contextlib import contextmanager

import pytest

from mdpdsl import solve
from mdpdsl.solvers.linear import ordering, policy_system
from mdpdsl.solvers.linear.evaluator import PolicyEvaluator
from mdpdsl.solvers.linear.ilu import IncompleteLU
from mdpdsl.solvers.total_reward import methods
from mdpdsl.solvers.total_reward.sweeping import gauss_seidel_kernels
from mdpdsl.solvers.total_reward.sweeping.gauss_seidel import SweepSchedule
from mdpdsl.solvers.total_reward.sweeping.policy_backup import PolicyBackup


def once(_):
    return 1


def entries(factors):
    return factors.lower.work + factors.upper.work if factors else 0


COUNTED = {
    "backups": (methods, "backup", once),
    "policy_sweeps": (PolicyBackup, "apply", len),
    "passes": (SweepSchedule, "sweep", once),
    "evaluations": (PolicyEvaluator, "evaluate", once),
    "krylov_steps": (policy_system, "bicgstab", lambda result: result.steps),
    "factor_entries": (IncompleteLU, "of", entries),
    "orderings": (ordering, "_minimum_degree_order", once),
}


@contextmanager
def counting(rows=False):
    """With `rows`, Gauss-Seidel passes run uncompiled, and the rows that they read are counted."""
    counts = Counter()

    def count(name, owner, attribute, amount):
        original = getattr(owner, attribute)

        def counted(*arguments):
            result = original(*arguments)
            counts[name] += amount(result)
            return result

        patch.setattr(owner, attribute, counted)

    with pytest.MonkeyPatch.context() as patch:
        for name, how in COUNTED.items():
            count(name, *how)
        if rows:
            slide = gauss_seidel_kernels._slide
            patch.setattr(slide, "sized", lambda _: slide.uncompiled)
            count("rows", gauss_seidel_kernels, "_q_value", once)
        yield counts


def work_to_solve(model, rows=False):
    with counting(rows) as counts:
        assert solve(model).certified
    return counts
