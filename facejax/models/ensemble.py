"""A network made of independent members, each of which trains against a loss of its own."""

from typing import Any, ClassVar

import flax.linen as nn
from jaxtyping import Array, Float


class Ensemble(nn.Module):
    """Its variables are its members', stacked along a leading axis under the name `stack`.

    A training step is then one compiled loop over the members, however many there are.
    """

    stack: ClassVar[str] = "members"

    def member_inputs(self, faces: Float[Array, "batch height width 3"]) -> tuple[Any, Array]:
        """What all members share, and what each has for itself, stacked."""
        raise NotImplementedError

    def train_member(self, variables: Any, shared: Any, own: Array, axis_name: str | None) -> tuple[Array, Any]:
        """One member's features while training, and the new values of all its variables but the parameters."""
        raise NotImplementedError
