from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest

from facejax import FacejaxError, TrainingError
from facejax.io import checkpoints
from facejax.training.log import read_history
from facejax.training.loop import train
from facejax.training.update import Task

pytestmark = pytest.mark.compiles
START = {"w": np.float32(0)}


def objective(params, extras, batch, step, axis_name):
    return jnp.mean((params["w"] - batch["target"]) ** 2), (extras, {})


TASK = Task(objective, optax.adam(0.1), lambda rng, plan: {"target": rng.normal(3, 1, 4)}, steps=45)


def test_metrics_are_written_on_the_way_and_a_finished_run_is_not_repeated(tmp_path):
    first = train(TASK, START, {}, tmp_path, seed=0)
    assert first.params["w"] == pytest.approx(3, abs=0.5)
    assert train(TASK, START, {}, tmp_path, seed=0).params == first.params
    assert [entry["step"] for entry in read_history(tmp_path)] == [10, 20, 30, 40, 45]


def test_a_plan_survives_an_interruption(tmp_path):
    task = replace(
        TASK,
        batch=lambda rng, plan: {"target": rng.choice(plan, 4)},
        replan=lambda rng, state: np.float32(state.params["w"] + rng.random(5)),
        replan_every=15,
    )
    with pytest.raises(TrainingError, match="step 30: enough"):
        train(replace(task, diagnose=lambda history: "enough" * (len(history) == 3)), START, {}, tmp_path / "a", 0, 0)
    assert checkpoints.saved_steps(tmp_path / "a") == [20]
    assert train(task, START, {}, tmp_path / "a", 0).params == train(task, START, {}, tmp_path / "b", 0).params
    assert read_history(tmp_path / "a") == read_history(tmp_path / "b")


def test_a_non_finite_loss_stops_and_keeps_the_last_good_state(tmp_path):
    def explodes(params, extras, batch, step, axis_name):
        return params["w"] * jnp.where(step == 7, jnp.nan, 1), (extras, {})

    with pytest.raises(TrainingError, match="not finite at step 8"):
        train(replace(TASK, objective=explodes), START, {}, tmp_path, seed=0)
    stored = ocp.StandardCheckpointer().restore(tmp_path / "7" / "arrays")
    assert stored[0]["params"]["w"] == pytest.approx(-0.7, abs=1e-4)


@pytest.mark.parametrize(
    ("difference", "changes"),
    [
        ("loss", {"objective": lambda params, *rest: objective({"w": params["w"] + 1}, *rest)}),
        ("optimiser", {"optimizer": optax.adam(0.2)}),
        ("data", {"batch": lambda rng, plan: {"target": rng.normal(5, 1, 4)}}),
        ("steps", {"steps": 30}),
        ("settings", {"settings": "other"}),
        ("seed", {"seed": 1}),
        ("start", {"params": {"w": np.float32(1)}}),
    ],
)
def test_another_tasks_folder_is_refused(tmp_path, difference, changes):
    first = train(TASK, START, {}, tmp_path, seed=0)
    params, seed = changes.pop("params", START), changes.pop("seed", 0)
    with pytest.raises(FacejaxError, match=f"another task, which differs in: .*{difference}"):
        train(replace(TASK, **changes), params, {}, tmp_path, seed)
    assert train(TASK, START, {}, tmp_path, seed=0).params == first.params


def test_a_log_of_the_users_own_is_kept(tmp_path):
    (tmp_path / "metrics.jsonl").write_text('{"epoch": 1}')
    with pytest.raises(FacejaxError, match="not from facejax"):
        train(TASK, START, {}, tmp_path, seed=0)
    assert (tmp_path / "metrics.jsonl").read_text() == '{"epoch": 1}'
