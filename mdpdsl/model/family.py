"""What models that `with_params` made from one another pass on, so that solves start warm."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from mdpdsl.model.arrays import Floats, Integers


class EarlierAnswer(NamedTuple):
    """A solution without its model, which would keep every earlier model in memory."""

    keys: Integers  # Of the states.
    first_pair: Integers
    values: Floats
    policy_rows: NDArray[Any]


class Family:
    """Shared by a model and all that are made from it. It is empty again once pickled."""

    def __init__(self) -> None:
        self.latest: EarlierAnswer | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Family, ()
