"""What `facejax.train` asks of a loss, and the registry of losses."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from facejax.registry import Registry

Embeddings = Float[Array, "batch d"]
Labels = Int[Array, " batch"]
History = list[dict[str, Any]]

COLLAPSED = 0.002  # A mean squared distance. For unit vectors spread over the sphere it is 2.


class Context(NamedTuple):
    """What a loss may need beside the embeddings and labels."""

    params: dict[str, Array]  # Its own, as `init` made them and the optimiser has changed them.
    state: dict[str, Array]  # Its own, as `init_state` made it or the last step left it.
    step: Array  # From 0.
    steps: int
    key: PRNGKeyArray  # New at each step.


class Result(NamedTuple):
    """What a loss returns. One with nothing else to say may return the value alone, or the value and the metrics."""

    value: Array
    metrics: Mapping[str, Array] = {}  # Scalars, for the log.
    state: Mapping[str, Array] | None = None  # For the next step, if it has changed.


class Loss:
    """A loss on a batch of embeddings. Subclass it as a frozen dataclass, whose fields are the settings.

    It always sees the whole batch, however many devices share that. Only `__call__` is required.
    """

    def init(self, key: PRNGKeyArray, embeddings: jax.ShapeDtypeStruct, people: int) -> dict[str, Array]:
        """The parameters that train with the network, for embeddings of this shape and labels below `people`."""
        return {}

    def init_state(self, embeddings: jax.ShapeDtypeStruct) -> dict[str, Array]:
        """What it carries from step to step without a gradient."""
        return {}

    def sampled_rows(self) -> tuple[tuple[str, ...], int]:
        """The parameters that have a row for each person on their last axis but one, and how many rows a step needs.

        A step then sees and updates only the batch's people and a random sample of the others, and its labels count
        those rows (An et al. 2021). 0 rows means all.
        """
        return (), 0

    def __call__(self, embeddings: Embeddings, labels: Labels, context: Context) -> Result | Array:
        """The loss of one batch."""
        raise NotImplementedError

    def diagnose(self, history: History, steps: int) -> str | None:
        """A reason to stop, given the metrics that have been logged so far. By default, a collapse."""
        recent = history[-2:]
        if len(recent) == 2 and all(entry.get("spread", COLLAPSED) < COLLAPSED for entry in recent):
            return explain_collapse(history[-1])
        return None


def explain_collapse(entry: Mapping[str, float]) -> str:
    """What to tell the user about a log entry that shows one."""
    return (
        f"the embeddings collapsed to one point (mean squared distance {entry['spread']:.1e}), so the loss is "
        f"stuck at {entry.get('triplet_loss', entry['loss']):.3f}. When negatives are nearer than positives, shrinking "
        "every distance lowers the loss. Use semihard mining, a warm start or a lower learning rate"
    )


def as_result(returned: Any) -> Result:
    """Whatever a loss may return, as a `Result`."""
    return Result(*returned) if isinstance(returned, tuple) else Result(returned)


@dataclass(frozen=True)
class _FunctionLoss(Loss):
    function: Callable[[Embeddings, Labels], Any]

    def __call__(self, embeddings: Embeddings, labels: Labels, context: Context) -> Result:
        return as_result(self.function(embeddings, labels))


LossLike = Loss | Callable[[Embeddings, Labels], Any] | str
LOSSES: Registry[Any] = Registry("loss")


def register_loss(name: str) -> Callable[[Any], Any]:
    """A decorator that lets a loss be chosen by `name`, as in `--config.train.loss`.

    It takes a subclass of `Loss`, which is then made with its default settings; an instance of one; or a function of
    embeddings and labels.
    """
    return LOSSES.register(name)


def as_loss(loss: LossLike) -> Loss:
    """A `Loss`, from one, a registered name, or a function of embeddings and labels."""
    found = LOSSES[loss] if isinstance(loss, str) else loss
    if isinstance(found, type):
        found = found()
    return found if isinstance(found, Loss) else _FunctionLoss(found)
