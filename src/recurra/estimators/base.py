"""What all estimators share: scikit-learn's conventions, the cell's options, saving and pickling."""

import inspect
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, ClassVar, Self

from recurra import cells
from recurra.errors import InputError
from recurra.estimators import model_file
from recurra.estimators.atomic import FilePath
from recurra.estimators.model_file import Contents
from recurra.graph import Cell
from recurra.graph.stored import StoredCell, graph_to_data
from recurra.graph.tracer import LAYER_KEYWORDS
from recurra.nn.recurrent import Recurrent
from recurra.training.history import History
from recurra.training.settings import Settings

# A cell with a width of this name supplies the scores itself, in place of a linear head.
OUTPUTS = "outputs"


class NotFittedError(InputError, AttributeError):
    """An estimator was used before `fit`."""


class Estimator:
    """A subclass's constructor only stores its arguments under their names; `fit` checks them.

    What `fit` learns ends in an underscore, and predictions depend on nothing else. A subclass names its
    `kind` (see `model_file.KINDS`), and writes `_store` and `_restore` for all that it learned except
    `layer_` and `history_`.
    """

    kind: ClassVar[str]
    cell: Cell | str
    cell_options: Mapping[str, Any] | None
    layer_: Recurrent
    history_: History

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: each.default for name, each in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        known = self._defaults()
        if unknown := [name for name in params if name not in known]:
            raise InputError(
                f"{type(self).__name__} has no setting {unknown[0]!r}; it has {', '.join(known)}"
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        shown = {name: repr(getattr(self, name)) for name in self._defaults()}
        changed = [f"{k}={shown[k]}" for k, default in self._defaults().items() if shown[k] != repr(default)]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "layer_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        """Only scikit-learn calls this."""
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False), input_tags=InputTags())

    def check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not trained: call fit, or use recurra.load")

    def _settings(self, **chosen: Any) -> Settings:
        """The training loop's settings: this estimator's of the same names, except for those `chosen`."""
        own = self.get_params()
        return Settings(**{f.name: own[f.name] for f in fields(Settings) if f.name in own} | chosen)

    def _cell_keywords(self, cell: Cell) -> dict[str, Any]:
        """`cell_options`, over those of `_cell_defaults` that are options of this cell."""
        if not isinstance(self.cell_options, Mapping | None):
            raise InputError(
                f"cell_options must be a dict, such as {{'chrono': 100}}, not {self.cell_options!r}"
            )
        defaults = {k: v for k, v in self._cell_defaults().items() if k in cell.options}
        return defaults | dict(self.cell_options or {})

    def _new_layer(self, inputs: int, outputs: int) -> Recurrent:
        """A layer from the settings named as `Recurrent`'s arguments; `outputs` is the number of scores."""
        cell = cells.resolve(self.cell)
        keywords = self._cell_keywords(cell)
        if OUTPUTS in cell.options or OUTPUTS in cell.graph(**keywords).named_widths:
            keywords[OUTPUTS] = outputs
        if misplaced := [name for name in keywords if name in LAYER_KEYWORDS]:
            raise InputError(
                f"{misplaced[0]!r} is not an option of the cell, so it cannot be in cell_options"
            )
        own: dict[str, Any] = self.get_params() | {"cell": cell, "input_size": inputs}
        return Recurrent(**{name: own[name] for name in LAYER_KEYWORDS if name in own}, **keywords)

    def save(self, path: FilePath) -> None:
        """Write one file, which `recurra.load` opens. The same model always gives the same bytes."""
        self.check_fitted()
        # The cell and its options are stored with the layer, as data.
        settings = {k: v for k, v in self.get_params().items() if k not in ("cell", "cell_options")}
        contents = Contents({"kind": self.kind, "settings": settings, "history": self.history_.to_data()})
        contents.put_layer("layer", self.layer_)
        self._store(contents)
        model_file.write(path, contents)

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        estimator = cls().set_params(**contents.value("settings", dict))
        estimator.layer_ = contents.layer("layer")
        estimator.history_ = History.from_data(contents.value("history", dict))
        # A name from the file could be "file.py:name", which a later fit would run.
        shape = estimator.layer_.architecture
        estimator.cell = shape.name if cells.BUILT_IN.get(shape.name) is shape.cell else shape.cell
        estimator.cell_options = {k: v for k, v in shape.keywords.items() if k != OUTPUTS} or None
        estimator._restore(contents)
        return estimator

    def _store(self, contents: Contents) -> None:
        raise NotImplementedError

    def _restore(self, contents: Contents) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        cell, state = self.cell, dict(vars(self))
        if isinstance(cell, Cell) and not isinstance(cell, StoredCell) and self._travels_as_graph(cell):
            keywords = self._cell_keywords(cell)
            graph, widths = cell.graph(**keywords), {**cell.options, **keywords}
            state["cell"] = StoredCell(cell.name, graph_to_data(graph))
            state["cell_options"] = {k: v for k, v in widths.items() if k in graph.named_widths} or None
        return state

    def _travels_as_graph(self, cell: Cell) -> bool:
        """A trained model must open without its script, but a search needs the cell's options."""
        fitted = self.__sklearn_is_fitted__()
        if cell.is_global:
            return fitted and cell.__module__ == "__main__"
        # A graph as data has no initialisers, so training from it would silently start elsewhere.
        weights = cell.graph(**self._cell_keywords(cell)).weights.values()
        return fitted or not any(callable(weight.start) for weight in weights)

    def _cell_defaults(self) -> dict[str, Any]:
        """Options that this estimator gives to any cell that has them."""
        return {}


def supplies_scores(layer: Recurrent) -> bool:
    """Whether each direction's output is already the scores, as Jordan's is."""
    return layer.architecture.graph.output.width == OUTPUTS
