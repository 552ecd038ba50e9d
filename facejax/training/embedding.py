"""Training an embedding: any network, with any loss, sampler, optimiser and augmentation."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from facejax.data.faceset import FaceSet
from facejax.data.pairs import draw_pairs
from facejax.data.people import People, few_of_each, sample_classes
from facejax.errors import FacejaxError
from facejax.evaluation.metrics import judged_right
from facejax.evaluation.protocols import pair_distances
from facejax.losses.base import Context, Loss, LossLike, as_loss, as_result
from facejax.losses.heads import WithSoftmax
from facejax.losses.metric import TripletLoss
from facejax.models.calling import run_in_training, run_network
from facejax.models.ensemble import Ensemble
from facejax.models.registry import settings_of
from facejax.models.scorers import Cosine
from facejax.ops.augment import Augmentation
from facejax.ops.collectives import gather
from facejax.ops.distances import at_least_float32, spread, unit
from facejax.ops.ensembles import sum_over_networks
from facejax.recognition.embedder import Embedder
from facejax.training import loop
from facejax.training.optimisers import adamw
from facejax.training.samplers import PeopleSampler, Sampler
from facejax.training.update import Batch, Metrics, State, Task

Tree = dict[str, Any]
_LOSS_STREAM, _DROPOUT_STREAM = 101, 102  # Folded into a batch's first key.
_VALIDATION_FACES = (200, 2000)  # The least and the most.


def train(
    model: Embedder,
    faces: FaceSet,
    *,
    steps: int = 1000,
    loss: LossLike | None = None,
    sampler: Sampler | None = None,
    optimizer: optax.GradientTransformation | None = None,
    augmentation: Callable[[PRNGKeyArray, Array], Array] | None = None,
    validation: FaceSet | None = None,
    fine_tune: bool = False,
    folder: str | os.PathLike[str] | None = None,
    seed: int = 0,
    checkpoint_seconds: float = 60,
) -> Embedder:
    """Train a model's network to tell people apart, on every device that there is.

    Args:
        model: What to start from, such as `new_model`'s or `load_model`'s.
        faces: The training set, cut to the model's crop; see `face_set`.
        steps: How many batches to train on.
        loss: A `Loss`, a registered one's name, or a function of a batch's embeddings and labels. The default is a
            margin softmax for half the steps, and then the triplet loss.
        sampler: Draws the batches. The default is 16 people with 4 photographs each.
        optimizer: Any of Optax's. The default is `adamw(0.003, steps, 0.1)`, or `adamw(1e-5, steps)` to fine-tune.
        augmentation: The default is `Augmentation()`; `Augmentation(0)` changes nothing.
        validation: Other people, whose accuracy is logged at every tenth of the steps.
        fine_tune: Run the network as when embedding: without dropout, and with its batch statistics fixed, which a
            few new people would only spoil.
        folder: For checkpoints, `metrics.jsonl` and TensorBoard. With one, the same call resumes an interrupted run.
        seed: For the batches, the augmentation, dropout and the loss's own parameters.
        checkpoint_seconds: The time between checkpoints.

    Returns:
        The trained model, without thresholds; `calibrate` gives it those.

    Raises:
        TrainingError: The embeddings collapsed, or the loss is not finite.
    """
    job = EmbeddingTask(
        model=model,
        faces=faces,
        steps=steps,
        loss=WithSoftmax(TripletLoss()) if loss is None else as_loss(loss),
        sampler=sampler or PeopleSampler(),
        optimizer=optimizer or (adamw(1e-5, steps) if fine_tune else adamw(0.003, steps, weight_decay=0.1)),
        augmentation=augmentation or Augmentation(),
        fine_tune=fine_tune,
        validation=validation,
    )
    return job.run(folder, seed, checkpoint_seconds)


@dataclass(frozen=True, eq=False)
class EmbeddingTask:
    """The parts of `train`, put together for the loop.

    The parameters are the network's, under "network", beside the loss's own. The extras are the network's other
    variables beside the loss's state. An `Ensemble` has all of these once for each member.
    """

    model: Embedder
    faces: FaceSet
    steps: int
    loss: Loss
    sampler: Sampler
    optimizer: optax.GradientTransformation
    augmentation: Callable[[PRNGKeyArray, Array], Array]
    fine_tune: bool = False
    validation: FaceSet | None = None

    def __post_init__(self) -> None:
        if any(faces is not None and faces.crop != self.model.crop for faces in (self.faces, self.validation)):
            raise FacejaxError("the faces are not cut as this model takes them; make the set with crop=model.crop")
        if self.steps < 1:
            raise FacejaxError("training needs at least one step")
        if self.validation is not None and (both := set(self.validation.people) & set(self.faces.people)):
            raise FacejaxError(f"{min(both)} is both trained and validated on; divide the set with split_by_person")

    def run(self, folder: str | os.PathLike[str] | None, seed: int, checkpoint_seconds: float) -> Embedder:
        """The trained model. The arguments are as for `train`."""
        params, extras = self.start(seed)
        return self.model_at(loop.train(self.task(), params, extras, folder, seed, checkpoint_seconds))

    def task(self) -> Task:
        """What the loop runs."""
        return Task(
            self._objective,
            self.optimizer,
            self._draw,
            self.steps,
            replan=self._plan if self.sampler.plan_every else None,
            replan_every=self.sampler.plan_every,
            diagnose=lambda history: self.loss.diagnose(history, self.steps),
            validate=None if self.validation is None else self._validator(self.validation),
            shared=True,
            sparse=self.loss.sampled_rows()[0],
            settings=repr([_changed_settings(part) for part in (self.loss, self.sampler, self.augmentation)]),
        )

    def start(self, seed: int) -> tuple[Tree, Tree]:
        """The parameters and extras before the first step."""
        embeddings = self._shape_of_embeddings()

        def init_loss(key: PRNGKeyArray) -> tuple[Tree, Tree]:
            return self.loss.init(key, embeddings, len(self._people.counts)), self.loss.init_state(embeddings)

        key = jax.random.fold_in(jax.random.key(seed), _LOSS_STREAM)
        variables = dict(self._variables)
        if self._ensemble:
            members = len(jax.tree.leaves(variables)[0])
            params, state = jax.jit(jax.vmap(init_loss))(jax.random.split(key, members))
        else:
            params, state = jax.jit(init_loss)(key)
        if taken := {"network", *variables} & {*params, *state}:
            raise FacejaxError(f"a loss cannot call a parameter or its state {min(taken)!r}")
        return {"network": variables.pop("params"), **params}, {**variables, **state}

    def model_at(self, state: State) -> Embedder:
        """The model with the weights of this state."""
        variables = self._network_variables(state.params, state.extras)
        if self._ensemble:
            variables = {name: {self._ensemble.stack: tree} for name, tree in variables.items() if tree}
        # A learned scorer knows the old network's features.
        scorer = Cosine() if self.model.variables["scorer"] else self.model.scorer
        return replace(self.model.with_scorer(scorer), variables={"network": variables, "scorer": {}})

    @cached_property
    def _people(self) -> People:
        return People(self.faces.people)

    @cached_property
    def _labels(self) -> np.ndarray:
        return self.faces.labels()

    @property
    def _ensemble(self) -> Ensemble | None:
        network = self.model.network
        return network if isinstance(network, Ensemble) and not self.fine_tune else None

    @cached_property
    def _variables(self) -> Tree:
        variables = {"params": {}, **self.model.variables["network"]}
        if self._ensemble:
            return {"batch_stats": {}} | {name: tree[self._ensemble.stack] for name, tree in variables.items()}
        return variables

    def _network_variables(self, params: Tree, extras: Tree) -> Tree:
        return {name: params["network"] if name == "params" else extras[name] for name in self._variables}

    def _shape_of_embeddings(self) -> jax.ShapeDtypeStruct:
        rng = np.random.default_rng(0)
        plan = self.sampler.plan(rng, self.model, self.faces) if self.sampler.plan_every else None
        count = len(self.sampler.draw(rng, self._people, plan))

        def embed(variables: Tree, faces: Array) -> Array:
            if not self._ensemble:
                return run_network(self.model.network, variables, faces)
            shared, own = self._ensemble.member_inputs(faces)
            return self._ensemble.train_member(jax.tree.map(lambda x: x[0], variables), shared, own[0], None)[0]

        faces = jax.ShapeDtypeStruct((count, self.faces.crop.height, self.faces.crop.width, 3), jnp.float32)
        return jax.ShapeDtypeStruct(jax.eval_shape(embed, self._variables, faces).shape, jnp.float32)

    def _validator(self, validation: FaceSet) -> Callable[[State], Metrics]:
        """It takes about a face for each step, which keeps it to a tenth of the training's time."""
        faces = validation[few_of_each(validation.labels(), int(np.clip(self.steps, *_VALIDATION_FACES)))]
        pairs = draw_pairs(faces.people, seed=0)

        def validate(state: State) -> Metrics:
            model = self.model_at(state)
            distances = pair_distances(model, model.embed_crops(faces.pixels()), pairs.indices)
            return {"validation_accuracy": float(judged_right(distances, pairs.same, pairs.folds).mean())}

        return validate

    def _plan(self, rng: np.random.Generator, state: State) -> Any:
        return self.sampler.plan(rng, self.model_at(state), self.faces)

    def _draw(self, rng: np.random.Generator, plan: Any) -> Batch:
        chosen = self.sampler.draw(rng, self._people, plan)
        labels = sample_classes(rng, self._labels[chosen], len(self._people.counts), self.loss.sampled_rows()[1])
        return {"faces": self.faces[chosen], **labels}

    def _objective(
        self, params: Tree, extras: Tree, batch: Batch, step: Array, axis_name: str | None
    ) -> tuple[Array, tuple[Tree, Metrics]]:
        faces = self.augmentation(batch["keys"], batch["faces"])
        labels, keys = gather((batch["labels"], batch["keys"]), axis_name)
        loss_key = jax.random.fold_in(keys[0], _LOSS_STREAM)

        def apply_loss(params: Tree, extras: Tree, embeddings: Array) -> tuple[Array, tuple[Tree, Metrics]]:
            embeddings = gather(at_least_float32(embeddings), axis_name, axis=embeddings.ndim - 2)
            own_params = {name: value for name, value in params.items() if name != "network"}
            own_state = {name: value for name, value in extras.items() if name not in self._variables}
            context = Context(own_params, own_state, step, self.steps, loss_key)
            value, metrics, state = as_result(self.loss(embeddings, labels, context))
            if jnp.shape(value):
                raise FacejaxError(f"a loss must return one number, not an array of {jnp.shape(value)}")
            if not self._ensemble:
                metrics = {"spread": spread(unit(embeddings)), **metrics}
            return value, ({**extras, **(state or {})}, dict(metrics))

        if ensemble := self._ensemble:
            shared, own_inputs = ensemble.member_inputs(faces)

            def member_loss(params: Tree, inputs: tuple[Tree, Array]) -> tuple[Array, tuple[Tree, Metrics]]:
                extras, own = inputs
                variables = self._network_variables(params, extras)
                embeddings, changed = ensemble.train_member(variables, shared, own, axis_name)
                return apply_loss(params, {**extras, **changed}, embeddings)

            total, (extras, metrics) = sum_over_networks(member_loss, params, (extras, own_inputs))
            return total / len(own_inputs), (extras, jax.tree.map(jnp.mean, metrics))

        variables = self._network_variables(params, extras)
        if self.fine_tune:
            return apply_loss(params, extras, run_network(self.model.network, variables, faces))
        dropout_key = jax.random.fold_in(batch["keys"][0], _DROPOUT_STREAM)
        embeddings, changed = run_in_training(self.model.network, variables, faces, dropout_key, axis_name)
        return apply_loss(params, {**extras, **changed}, embeddings)


def _changed_settings(part: Any) -> Any:
    """An object's settings that are not at their defaults, so that a later version may add more."""
    if dataclasses.is_dataclass(part):
        return {name: _changed_settings(value) for name, value in sorted(settings_of(part, always=()).items())}
    return part if isinstance(part, bool | int | float | str) else None
