"""What is optimised, and by which methods. Loads no NumPy, because the front end uses these."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

METHODS = ("auto", "vi", "pi", "mpi", "lp")


class Constraint(NamedTuple):
    feature: str
    operator: str  # <= >= ==
    bound: float

    def __str__(self) -> str:
        return f"expected {self.feature} {self.operator} {self.bound:.12g}"

    def holds(self, total: float, slack: float = 0.0) -> bool:
        """Whether `total` is within the bound, or `slack` of it."""
        above, below = total >= self.bound - slack, total <= self.bound + slack
        return (above or self.operator == "<=") and (below or self.operator == ">=")


@dataclass(frozen=True)
class Objective:
    """Values are reported in units of `quantity`: `reward`, `cost` or a feature's name.

    `sum` adds it up, discounted, to the horizon if there is one. `until` adds it up to the
    target; a policy that may miss the target is worth the worst value, or with `miss_is_infinite`
    +inf in both directions, as in PRISM. `probability` ignores the quantity.

    A PRISM model may have several initial states, and report the `min`, `max` or `mean` of their
    values. Read with no property, it has a stand-in that is not `stated` and cannot be solved.
    """

    criterion: Literal["sum", "average", "probability", "until"] = "sum"
    discount: float = 1.0
    horizon: int | None = None
    minimize: bool = False
    quantity: str = "reward"
    constraints: tuple[Constraint, ...] = ()
    target: str = ""  # As written, for display.
    miss_is_infinite: bool = False
    over_starts: str | None = None
    stated: bool = True

    @property
    def sign(self) -> float:
        """Multiply values by this, and larger is better."""
        return -1.0 if self.minimize else 1.0

    def __str__(self) -> str:
        if not self.stated:
            return "no property"
        aim = {
            "sum": self.quantity,
            "average": f"average {self.quantity}",
            "probability": f"probability of {self.target}",
            "until": f"{self.quantity} until {self.target}",
        }[self.criterion]
        parts = [f"{'minimize' if self.minimize else 'maximize'} {aim}"]
        if parts == ["maximize reward"]:
            parts = []
        if self.horizon is not None:
            parts.append(f"horizon {self.horizon}")
        if self.discount < 1 or (self.criterion == "sum" and self.horizon is None):
            parts.append(f"discount {self.discount:.12g}")
        if self.over_starts:
            parts.append(f"{self.over_starts} over the initial states")
        return ", ".join(parts + [f"subject to {bound}" for bound in self.constraints])
