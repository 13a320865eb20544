"""Features and edits to captions, as one graph. `generate`, the CLI and the export run it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import tensorflow as tf

from scn_keras.decoding import constraints
from scn_keras.decoding.beam import NEVER, Hypotheses
from scn_keras.decoding.edits import Edits
from scn_keras.decoding.lexicon import Lexicon
from scn_keras.decoding.names import Choice, NameList, Naming
from scn_keras.decoding.phrases import among, packed, words_of
from scn_keras.decoding.search import Constraints, Search
from scn_keras.decoding.settings import UNMET, SearchSettings
from scn_keras.decoding.slots import spell, spelling
from scn_keras.layers.standardize import is_present, unit_length
from scn_keras.layers.tensors import Nest, Tensor
from scn_keras.models import confidence
from scn_keras.models.ensemble import Ensemble, Inputs
from scn_keras.models.explanation import explain
from scn_keras.text.tokens import join_tokens_in_graph
from scn_keras.text.vocabulary import PAD

if TYPE_CHECKING:
    from scn_keras.models.caption_model import CaptionModel

REQUIRED_ROOM = 4  # words that one compiled search takes; each adds a bank of beams

Features = Mapping[str, Tensor]


class Generation:
    """One model or several, with a list of names and a way to search.

    Its methods are plain graph code in core ops: call them inside a `tf.function`. A row of zeros
    stands for no photo, and is captioned from edits alone.
    """

    def __init__(
        self,
        models: Sequence["CaptionModel"],
        names: NameList | None = None,
        settings: SearchSettings = SearchSettings(),
        xla: bool = False,
        fed_penalty: Tensor | None = None,
    ) -> None:
        self.models, self.names, self.xla = models, names, xla
        config, self.vocabulary = models[0].config, models[0].vocabulary
        self.lexicon = Lexicon(self.vocabulary, config.padded_words, config.outputs)
        self.decoder = Ensemble([model.stepper for model in models])
        self.search = Search(
            self.decoder, self.lexicon.classes, models[0].search_defaults, settings, fed_penalty
        )

    def tag(self, features: Features) -> Tensor:
        """Tag probabilities, [photos, K]."""
        return _mean([model.tag(features) for model in self.models])

    def caption(self, features: Features, edits: Edits | None = None) -> dict[str, Nest]:
        """Returns:
        `caption`, `written`, `score`, `confidence` [photos, results], with its `signals`;
        `ids` and `words` [photos, results, length]; `tag_probabilities` [photos, K] after the
        edits; `names` and `name_probabilities` [photos, slots]; `error` [photos], which says
        why a row has no caption; and `inputs`, for `explain`.
        """
        tags = [model.tag(features) for model in self.models]
        chooses = self.names and self.names.chooses
        choice = self._choose(features["image"], _mean(tags)) if chooses else None
        if edits is None:
            asked = constraints.unedited(tf.shape(tags[0])[0], choice, self.lexicon)
            return self._run(features, tags, choice, asked)

        def run(edits: Edits) -> dict[str, Nest]:
            arguments = self.lexicon, self.search.max_length, self.names, choice
            return self._run(
                features, tags, choice, constraints.interpret(edits, _mean(tags), *arguments)
            )

        photos = tf.concat([features[g] for g in self.models[0].config.vector_groups], axis=1)
        lacking = constraints.is_anchored(edits) & (edits.anchor == "")
        lacking &= is_present(photos)[:, 0] > 0

        # If a row lacks its anchor, a first search finds that. As a loop the two share one graph,
        # which takes seconds to trace and to optimise.
        signature = Edits.signature(edits.name_vectors.shape[2])
        traced = tf.function(run, autograph=False).get_concrete_function(signature)

        def search(left: Tensor, asked: Edits, _: Nest) -> tuple[Tensor, Edits, Nest]:
            found = traced(asked)
            anchor = tf.where(lacking, found["caption"][:, 0], edits.anchor)
            return left - 1, edits._replace(anchor=anchor), found

        specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, traced.structured_outputs)
        blank = tf.nest.map_structure(lambda x: tf.zeros([n or 0 for n in x.shape], x.dtype), specs)
        searches = 1 + tf.cast(tf.reduce_any(lacking), tf.int32)
        start = searches, constraints.before_anchoring(edits, lacking), blank
        shapes = tf.TensorSpec((), tf.int32), signature, specs
        found: dict[str, Nest] = tf.while_loop(lambda left, *_: left > 0, search, start, shapes)[2]
        return found

    def find(
        self,
        features: Features,
        tags: Sequence[Tensor],
        limits: Constraints,
        names: Tensor | None = None,
        tag_edit: Tensor | None = None,
        valid: Tensor = True,
    ) -> dict[str, Nest]:
        """The part of `caption` that has no strings, from each model's `tags` and the slots'
        vectors. A row that is not `valid` [photos, 1], or that has no caption, is all PAD.
        """
        inputs: list[Inputs] = []
        shown = []
        for model, own in zip(self.models, tags, strict=True):
            moved, edited, given = dict(features), own, own
            if tag_edit is not None:
                moved, edited, given = model.editor(features, own, tag_edit)
            inputs.append((moved if names is None else {**moved, "names": names}, given))
            shown.append(edited)

        def search(inputs: list[Inputs], limits: Constraints) -> Hypotheses:
            return self.search(*self.decoder.condition(inputs), limits)

        if self.xla:
            room = 1 if tag_edit is None else REQUIRED_ROOM  # without edits, for a name
            compiled = tf.function(search, jit_compile=True, autograph=False)
            found = compiled(inputs, limits.padded(room))
        else:
            found = search(inputs, limits)
        good = (found.scores > NEVER) & valid
        ids, scores = tf.where(good[..., None], found.words, PAD), tf.where(good, found.scores, 0.0)
        signals = [
            self._signals(model, features, own, ids, scores)
            for model, own in zip(self.models, shown, strict=True)
        ]
        chances = [model.confidence(own) for model, own in zip(self.models, signals, strict=True)]
        return {
            "ids": ids,
            "score": scores,
            "confidence": tf.where(good, _mean(chances), 0.0),
            "signals": _mean(signals),
            "tag_probabilities": _mean(shown),
            "inputs": inputs,
        }

    def explain(self, found: Mapping[str, Nest]) -> dict[str, Nest]:
        """For each word of the first caption that `caption` found; see `explanation.explain`."""
        return explain(self.decoder, self.lexicon, found)

    def _choose(self, photos: Tensor, tags: Tensor) -> Choice:
        """Less any name that would not leave room for a caption."""
        assert self.names
        choice = self.names.choose(photos, tags)
        size = tf.math.count_nonzero(words_of(spelling(choice.name)), axis=2, dtype=tf.int32)
        fitting = tf.where(size < self.search.max_length, choice.name.probability, 0.0)
        return choice._replace(name=choice.name._replace(probability=fitting))

    def _run(
        self,
        features: Features,
        tags: Sequence[Tensor],
        choice: Choice | None,
        asked: constraints.Interpretation,
    ) -> dict[str, Nest]:
        slots, limits = asked.slots, asked.constraints
        if slots:
            sizes = tf.math.count_nonzero(words_of(spelling(slots)), axis=2, dtype=tf.int32)
            limits = limits._replace(
                added_words=tf.reduce_sum(tf.nn.relu(sizes - 1), axis=1),
                lost_words=tf.math.count_nonzero(slots.bare, axis=1, dtype=tf.int32),
            )
        valid = tf.reshape(asked.error == "", (-1, 1))
        found = self.find(features, tags, limits, slots and slots.vector, asked.tag_edit, valid)
        unmet = valid[:, 0] & (found["ids"][:, 0, 0] == PAD)
        spelt, none = self._spelt(found["ids"], asked), tf.zeros((tf.shape(unmet)[0], 0))
        return {
            **found,
            **spelt,
            "names": _as_said(slots, spelt["words"][:, 0]) if slots else tf.as_string(none),
            "name_probabilities": slots.probability if slots else none,
            "runners_up": choice.runners_up if choice else tf.as_string(none),
            "error": tf.where(unmet, UNMET, asked.error),
        }

    def _spelt(self, ids: Tensor, asked: constraints.Interpretation) -> dict[str, Tensor]:
        both = spell(ids, asked.slots, self.lexicon, self.search.defaults.articles)
        if asked.prefix is not None:
            words, typed = (x[:, None] for x in asked.prefix)
            given = (words != "") & (ids != PAD)
            whole = tf.where(tf.range(ids.shape[2]) == 0, typed[..., None], "")
            both = tf.where(given, words, both[0]), tf.where(given, whole, both[1])
        # `places` [photos, results, length] is where each word stands among the ids, or -1.
        shape, length = (-1, *ids.shape[1:]), ids.shape[2]
        rows = [
            tf.reshape(x, (-1, length))
            for x in (*both, tf.ones_like(ids) * tf.range(1, length + 1))
        ]
        words, written, places = (tf.reshape(x, shape) for x in packed(rows[0] != "", rows, length))
        return {
            "words": words,
            "places": places - 1,
            "caption": join_tokens_in_graph(words),
            "written": self.vocabulary.written.write_in_graph(written),
        }

    def _signals(
        self, model: "CaptionModel", features: Features, tags: Tensor, ids: Tensor, scores: Tensor
    ) -> Tensor:
        groups = model.config.vector_groups
        seen = [unit_length(features[name]) - model.standardizer(name).mean for name in groups]
        directions = tf.concat([model.editor.directions[name] for name in groups], axis=1)
        said = tf.cast(tf.reduce_any(ids[..., None] == self.lexicon.tag_ids, axis=2), tf.float32)
        return confidence.signals(tf.concat(seen, axis=1), directions, tags, said, scores)


def _as_said(slots: Naming, words: Tensor) -> Tensor:
    plurals = slots.forms[..., 1]
    return tf.where(among(plurals, words), plurals, spelling(slots))


def _mean(tensors: Sequence[Tensor]) -> Tensor:
    return tf.add_n(tensors) / len(tensors)
