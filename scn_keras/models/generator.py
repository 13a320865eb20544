"""Runs the graph of `generation` on arrays: checks the options, traces it once, and batches."""

import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from scn_keras.decoding.edits import Edits
from scn_keras.decoding.names import NameList
from scn_keras.decoding.settings import UNMET, SearchSettings
from scn_keras.encoders import load_encoder
from scn_keras.encoders.extraction import Extractor
from scn_keras.encoders.name_vectors import name_vectors
from scn_keras.errors import InputError, UsageError
from scn_keras.models import name_lists
from scn_keras.models.generation import Generation
from scn_keras.runtime import use_xla
from scn_keras.text.names import Name

if TYPE_CHECKING:
    from scn_keras.models.caption_model import CaptionModel

BATCH = 32
IN_FLIGHT = 2  # batches: one's products use the cores that the other's bookkeeping leaves idle

Features = Mapping[str, np.ndarray]
Row = dict[str, Any]  # one photo's part of what `Generation.caption` returns
# A batch, and for each photo the words that its caption must hold → a row each.
Run = Callable[[Features, Sequence[Sequence[str]]], list[Row]]


class Generator:
    def __init__(
        self,
        models: Sequence["CaptionModel"],
        xla: bool | None = None,
        extractor: Callable[[], Extractor] | None = None,
    ) -> None:
        """`extractor` is called if example photos of names must be encoded."""
        self.models, self.spec, self._xla = models, models[0].spec, use_xla(xla)
        self.groups = {g: shape for model in models for g, shape in model.config.groups.items()}
        self._extractor = extractor or (lambda: Extractor(load_encoder(self.spec.encoder or "")))
        self._names = functools.lru_cache(4)(self._name_list)
        self._traced = functools.lru_cache(16)(self._trace)

    def names(self, words: name_lists.Words = None) -> NameList | None:
        return self._names(name_lists.resolve(words))

    def runner(self, explain: bool = False, words: name_lists.Words = None, **options: Any) -> Run:
        """Checks the options. Several threads may call the result at once."""
        given = {name: options.pop(name) for name in vars(SearchSettings()) if name in options}
        if unknown := options.keys() - inspect.signature(Edits.of).parameters.keys():
            raise UsageError(f"unknown option {min(unknown)!r}")
        search, edits = SearchSettings(**given), Edits.of(**options)
        penalty, search = search.length_penalty, dataclasses.replace(search, length_penalty=None)
        penalty = self.models[0].search_defaults.length_penalty if penalty is None else penalty
        source = name_lists.resolve(words)
        # With another encoder, the list needs the text tower, which a plain caption should not.
        needed = edits.asks or name_lists.offers_names(self.spec, source)
        own_names = self._names(source) if needed else None
        edits = self._with_vectors(edits, own_names)
        width = self.spec.config.name_width

        def run(features: Features, facts: Sequence[Sequence[str]]) -> list[Row]:
            count = len(next(iter(features.values())))
            # XLA compiles once for each batch size, so few sizes are used.
            size = 1 << (count - 1).bit_length() if self._xla else count
            inputs: list[Any] = [
                {g: np.resize(x, (size, *x.shape[1:])) for g, x in features.items()},
                np.float32(penalty),
            ]
            refusals: dict[int, str] = {}
            names = self._names(source) if any(facts) else own_names
            if edits.asks or any(facts):
                rows = [edits] * size
                for index, own in enumerate(facts):
                    try:
                        rows[index] = self._with_facts(edits, own, names)
                    except UsageError as error:
                        refusals[index] = str(error)
                inputs.append(Edits.batch(rows, width))
            found = self._traced(search, names, explain, len(inputs) > 2)(*inputs)
            found = tf.nest.map_structure(lambda tensor: tensor.numpy(), found)
            for problem, own in itertools.zip_longest(found["error"][:count], facts):
                if problem and problem.decode() != UNMET and not own:  # no photo could do better
                    raise UsageError(problem.decode())
            for index, refusal in refusals.items():
                found["error"][index] = refusal.encode()
            return [tf.nest.map_structure(lambda x, at=at: x[at], found) for at in range(count)]

        return run

    def rows(self, run: Run, features: Features | np.ndarray) -> Iterator[Row]:
        """Raises if a row has no caption."""
        with ThreadPoolExecutor(IN_FLIGHT) as pool:
            batches = pool.map(run, self.batches(features), itertools.repeat(()))
            for row in itertools.chain.from_iterable(batches):
                if row["error"]:
                    raise InputError(row["error"].decode())
                yield row

    def batches(self, features: Features | np.ndarray) -> Iterator[Features]:
        given = features if isinstance(features, Mapping) else {"image": features}
        try:
            arrays = {name: np.asarray(given.get(name, ()), np.float32) for name in self.groups}
        except (TypeError, ValueError):
            raise UsageError("features must be an array of numbers, or a dict of such") from None
        count = max(len(np.atleast_1d(array)) for array in arrays.values())
        for name, array in arrays.items():
            if array.shape != (count, *self.groups[name]):
                expected = ", ".join(map(str, ("N", *self.groups[name])))
                raise UsageError(f"expected {name} features [{expected}], received {array.shape}")
            if not np.isfinite(array).all():
                raise UsageError(f"the {name} features hold NaN or infinity")
        for start in range(0, count, BATCH):
            yield {name: array[start : start + BATCH] for name, array in arrays.items()}

    def _with_facts(self, edits: Edits, facts: Sequence[str], names: NameList | None) -> Edits:
        """A fact is required. It edits no caption, so alone it is not anchored to one."""
        if not facts:
            return edits
        soft = edits.soft or not (edits.swap_old or edits.require or edits.forbid)
        required = Edits.of(require=[*edits.require, *facts]).require
        return self._with_vectors(edits._replace(require=required, soft=soft), names)

    def _with_vectors(self, edits: Edits, names: NameList | None) -> Edits:
        if not edits.asks:
            return edits
        if not (names and self.spec.encoder):
            why = f" (this model takes no open names: {name_lists.why_no_names(self.spec)})"
            edits.unknown_words(self.spec.vocabulary, None, why)
            return edits
        new = edits.unknown_words(self.spec.vocabulary, names.spellings)
        vectors = [name_vectors([Name.typed(text)], self.spec.encoder)[0] for text in new]
        return edits._replace(names=new, name_vectors=vectors)

    def _name_list(self, words: Hashable) -> NameList | None:
        seen = self.models[0].standardizer("image").mean if self.spec.config.name_width else None
        centre = None if seen is None else seen.numpy()
        return name_lists.name_list(self.spec, words, centre, self._extractor)

    def _trace(
        self, search: SearchSettings, names: NameList | None, explain: bool, edited: bool
    ) -> Callable[..., Any]:
        """One graph for every batch size, length penalty and edit."""
        groups = {name: tf.TensorSpec((None, *shape)) for name, shape in self.groups.items()}
        signature: list[Any] = [groups, tf.TensorSpec(())]
        if edited:
            signature.append(Edits.signature(self.spec.config.name_width))

        def caption(features: Features, penalty: tf.Tensor, *edits: Edits) -> dict[str, Any]:
            generation = Generation(self.models, names, search, self._xla, penalty)
            found = generation.caption(features, *edits)
            found |= generation.explain(found) if explain else {}
            return {name: value for name, value in found.items() if name != "inputs"}

        traced: Callable[..., Any] = tf.function(caption, signature, autograph=False)
        return traced
