"""`scn train` in a child process, to which something happens."""

import collections
import csv
import dataclasses
import json
import os
import resource
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from scn_keras.models.folder import WEIGHTS
from tests import forking

DISK_CALLS = ("mkdir", "fsync", "rename", "replace", "unlink", "rmdir")
TIMEOUT = 600  # seconds; a hang must fail the test, not the whole suite


@dataclasses.dataclass
class Fate:
    signal_at: tuple[str, int, int] | None = None  # a stage, a step, a signal
    poison_at: tuple[str, int] | None = None  # the step after which a weight becomes NaN
    kill_at: int | None = None  # the number of the disk call before which SIGKILL comes
    largest_file: int | None = None
    save_each_step: bool = False
    devices: int = 1
    tf_config: dict | None = None
    settings: dict = dataclasses.field(default_factory=dict)  # those that have no flag


@dataclasses.dataclass
class Outcome:
    status: int
    stderr: str
    disk_calls: list[str]  # empty if it was killed
    weight_sums: list[float]  # of each device's copy of the last stage's model
    in_xla: Sequence[bool] = ()  # for each trace of `train_step`, whether XLA was to compile it


def command(*datasets, out, epochs=2, last="--deterministic"):
    sizes = ["--units", 16, "--factors", 16, "--embedding", 16, "--learning-rate", 0.02]
    run = ["--tagger-epochs", 2, "--epochs", epochs, "--batch-size", 32, last]
    return ["train", *datasets, "--out", out, "--decoder", "scn-rnn", *sizes, *run]


def start(arguments, log, **fate):
    """Returns a function that waits for the child's `Outcome`."""
    notes = Path(f"{log}.json")
    notes.write_text("[[], []]")
    process = forking.start(_child, [str(x) for x in arguments], log, notes, Fate(**fate))

    def wait():
        process.join(TIMEOUT)
        process.kill()
        process.join()
        return Outcome(process.exitcode, log.read_text(), *json.loads(notes.read_text()))

    return wait


def run(arguments, log, **fate):
    return start(arguments, log, **fate)()


def weights_of(model):
    found = {}
    with h5py.File(model / WEIGHTS) as file:
        file.visititems(lambda name, x: found.update({name: x[()]} if hasattr(x, "shape") else {}))
    assert found
    return found


def assert_same_weights(model, expected):
    np.testing.assert_equal(weights_of(model), weights_of(expected))


def log_of(folder):
    with open(folder / "logs" / "training.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def curve(folder, stage, figure):
    return [float(row[figure]) for row in log_of(folder) if row["stage"] == stage and row[figure]]


def _child(arguments, log, notes, fate):
    import tensorflow as tf

    from pipelines import calibration
    from scn_keras.cli.main import main
    from scn_keras.datasets.examples.stand_ins import StandIns
    from scn_keras.models import settings
    from scn_keras.training import callbacks
    from tests.tiny import DIM

    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    if fate.tf_config:
        os.environ["TF_CONFIG"] = json.dumps(fate.tf_config)
    tf.config.set_visible_devices([], "GPU")
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(
        cpu, [tf.config.LogicalDeviceConfiguration()] * fate.devices
    )
    # Optimising the graphs would take longer than these few steps do.
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    settings.PRESETS["small"] = settings.preset(
        **{"tagger_units": 32, "name_share": 0, **fate.settings}
    )
    rows = np.random.default_rng(0).normal(size=(64, DIM))
    fitted = calibration.fit(rows, rows + 0.1 * rows[::-1], rank=4)
    StandIns.for_dataset = lambda _: StandIns(**{k: np.float32(x) for k, x in fitted.items()})
    if fate.save_each_step:
        callbacks.CHECKPOINT_SECONDS = 0

    seen = _watch_steps(callbacks.CountSteps, fate)
    compiled = _watch_traces()
    calls = _watch_disk(log.parent, fate.kill_at)
    if fate.largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (fate.largest_file, fate.largest_file))
    status = main(arguments)
    notes.write_text(json.dumps([calls, _weight_sums(seen[0]) if seen else [], compiled]))
    sys.exit(status)


def _watch_steps(callback, fate):
    count_step, models = callback.on_train_batch_end, collections.deque(maxlen=1)

    def watched(self, batch, logs=None):
        count_step(self, batch, logs)
        models.append(self.model)
        now = self.stage.name, self.progress.step
        if fate.signal_at and fate.signal_at[:2] == now:
            signal.raise_signal(fate.signal_at[2])
        if fate.poison_at == now:
            weight = self.model.trainable_weights[0]
            weight.assign(weight.numpy() * np.nan)

    callback.on_train_batch_end = watched
    return models


def _watch_traces():
    from tensorflow.compat.v1 import get_default_graph
    from tensorflow.python.ops.control_flow_util import GraphOrParentsInXlaContext

    from scn_keras import CaptionModel

    train_step, in_xla = CaptionModel.train_step, []

    def watched(self, data):
        in_xla.append(GraphOrParentsInXlaContext(get_default_graph()))
        return train_step(self, data)

    CaptionModel.train_step = watched
    return in_xla


def _watch_disk(folder, kill_at):
    """Every change to the disk lies between two of these calls, which makes them the moments."""
    calls = []

    def watch(name, call):
        def watched(path, *args, **kwargs):
            elsewhere = not isinstance(path, int) and os.path.isabs(path)
            if not elsewhere or Path(os.fsdecode(path)).is_relative_to(folder):
                if len(calls) == kill_at:
                    os.kill(os.getpid(), signal.SIGKILL)
                calls.append(" ".join([name, *(x.name for x in args if isinstance(x, Path))]))
            return call(path, *args, **kwargs)

        setattr(os, name, watched)

    for name in DISK_CALLS:
        watch(name, getattr(os, name))
    return calls


def _weight_sums(model):
    copies = [model.distribute_strategy.experimental_local_results(w.value) for w in model.weights]
    return [sum(float(np.abs(x).sum()) for x in device) for device in zip(*copies, strict=True)]
