"""What is decided on validation photos."""

import dataclasses

import numpy as np
import pytest

from scn_keras import CaptionModel, Dataset
from scn_keras.datasets.examples.corpus import Corpus
from scn_keras.training.validation import Captioned, Validation


@pytest.fixture
def validation(tiny_dataset, tiny_model):
    model = CaptionModel.load(tiny_model)
    return Validation(Corpus([Dataset.open(tiny_dataset)], [1], model.vocabulary, 0), model, 1000)


def decoded(words=1, cider=1.0):
    scores = np.resize(cider, 200)
    return Captioned([["word"] * words] * 200, scores, np.outer(scores, [1, 1, 1]))


@pytest.mark.parametrize("wanted, moves", [(9, False), (33, True), (4, True)])
def test_the_length_penalty_moves_only_if_captions_are_of_the_wrong_length(
    validation, wanted, moves
):
    def words(penalty):
        return round(2 + 12 * penalty**2)

    validation.length = wanted
    validation.decode = lambda length_penalty: decoded(words(length_penalty))
    chosen = validation.choose_length_penalty()
    assert (chosen != 0.7) == moves
    assert words(chosen) == pytest.approx(wanted, rel=0.2)


@pytest.mark.parametrize("with_names, margin, final", [(0.99, 0.03, 0.99), (0.97, None, 1.0)])
def test_bundled_names_stay_on_only_if_they_cost_little(validation, with_names, margin, final):
    model = validation.model
    model.search_defaults = dataclasses.replace(model.search_defaults, name_margin=0.03)
    names = type("Names", (), {"chooses": True})
    validation._generator = lambda margin: type("Generator", (), {"names": lambda: names})
    validation.decode = lambda words="none": decoded(cider=1.0 if words else with_names)
    assert validation.choose_names().cider.mean() == pytest.approx(final)
    assert model.search_defaults.name_margin == margin


@pytest.mark.parametrize("near_base", [False, True])
def test_few_photos_calibrate_nothing_and_training_says_so(validation, caplog, near_base):
    confidence = validation.model.confidence
    confidence.coefficients.assign([1.0, 2.0, 3.0, 4.0])
    validation.calibrate(decoded(cider=[0.0, 1.0]), near_base)
    assert confidence.is_fitted() == near_base
    assert "not calibrated on this data: that needs 100 validation photos" in caplog.text


def test_enough_photos_calibrate_the_confidence(validation):
    validation.trusted = True
    validation.calibrate(found := decoded(cider=[0.0, 1.0]), near_base=False)
    bad, good = validation.model.confidence(found.signals[:2]).numpy()
    assert validation.model.confidence.is_fitted() and bad < 0.1 and good > 0.9
