"""The `callbacks` parameter: which of skorch's callbacks can work, and what they decide."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from skorch import callbacks as skorch
from skorch.callbacks import Callback

from sksurvssl._training.identity import identify

#: As skorch takes them: a callback or its class, perhaps with a name.
Entry: TypeAlias = Callback | type[Callback] | tuple[str, Callback | type[Callback]]
Callbacks: TypeAlias = Sequence[Entry] | None

_SCORING = skorch.EpochScoring, skorch.BatchScoring
_SAVING = skorch.Checkpoint, skorch.TrainEndCheckpoint
_PRINTING = skorch.PrintLog, skorch.ProgressBar
# These only watch a fit, unless they load the best weights.
_OBSERVERS = (
    *_SAVING,
    *_PRINTING,
    skorch.EpochTimer,
    skorch.MlflowLogger,
    skorch.NeptuneLogger,
    skorch.SacredLogger,
    skorch.TensorBoard,
    skorch.WandbLogger,
)
_LOSSES = "train_loss", "valid_loss", "train_loss_best", "valid_loss_best"
_TABULATED_STEPS = 10**5


def instances(entries: Callbacks) -> list[Callback]:
    """Give the callbacks without their names."""
    return [entry[1] if isinstance(entry, tuple) else entry for entry in copy_callbacks(entries)]


def copy_callbacks(entries: Callbacks) -> list[Entry]:
    """Make a fit's own callbacks, so that their state does not stay on the parameter."""
    copies: list[Entry] = []
    for entry in entries or ():
        match entry:
            case (str(name), callback):
                copies.append((name, _copy(callback)))
            case _:
                copies.append(_copy(entry))
    return copies


def prints(entries: Callbacks) -> bool:
    """Tell whether a callback is there to print, which skorch's do only for a verbose net."""
    return any(isinstance(callback, _PRINTING) for callback in instances(entries))


def with_callback_parameter(entries: Callbacks, key: str, value: object) -> list[Entry]:
    """Set ``<name>`` or ``<name>__<parameter>`` on a copy. An unnamed callback has its class's."""
    wanted, _, parameter = key.partition("__")
    copies = copy_callbacks(entries)
    pairs = [
        entry if isinstance(entry, tuple) else (type(entry).__name__, entry) for entry in copies
    ]
    names = [name for name, _ in pairs]
    if names.count(wanted) != 1:
        raise ValueError(f"callbacks__{key} must name one of the callbacks {names}.")
    place = names.index(wanted)
    if parameter:
        pairs[place][1].set_params(**{parameter: value})
    else:
        copies[place] = wanted, value
    return copies


def check_callbacks(entries: Callbacks, *, validating: bool, scores: bool) -> None:
    """Refuse, before any training, what would fail in a net or silently do nothing.

    `validating` says whether the fit has held-out rows, and `scores` whether its net has a score.
    """
    for callback in instances(entries):
        if isinstance(callback, skorch.InputShapeSetter):
            _refuse(callback, "the module's input shape is learned from X already")
        if not validating and str(getattr(callback, "monitor", "")).startswith("valid_"):
            _refuse(callback, "this fit holds no rows out. Monitor the training loss instead")
        if isinstance(callback, _SCORING):
            if not validating and not callback.on_train:
                _refuse(callback, "this fit holds no rows out. Set on_train=True")
            if not callable(callback.scoring) and not (scores and callback.scoring is None):
                _refuse(callback, "scoring must be a function of the net, X and y")


def check_learner_callbacks(entries: Callbacks) -> None:
    """Do the same for the rDA, which runs its callbacks on each group of learners in turn."""
    for callback in instances(entries):
        if isinstance(callback, (*_SCORING, *_SAVING, skorch.LoadInitState)):
            _refuse(callback, "the rDA trains many nets, of which none is the model")
        if isinstance(callback, skorch.EarlyStopping) or _is_plateau(callback):
            _refuse(callback, "each stage of the rDA's learners minimises another loss")
    check_callbacks(entries, validating=False, scores=False)


def identify_callbacks(entries: Callbacks) -> list[str]:
    """Identify the callbacks that bear on the result, by their class and parameters."""
    deciding = [
        callback
        for callback in instances(entries)
        if not isinstance(callback, _OBSERVERS) or getattr(callback, "load_best", False)
    ]
    monitors = [callback.monitor for callback in deciding if hasattr(callback, "monitor")]
    scores_decide = any(monitor not in _LOSSES for monitor in monitors)
    return [_identify(callback, scores_decide) for callback in deciding]


def _identify(callback: Callback, scores_decide: bool) -> str:
    if isinstance(callback, skorch.LoadInitState):
        _refuse(callback, "checkpoint_dir and memory restore a fit by themselves")
    kind = type(callback)
    parameters = callback.get_params(deep=False)
    parameters.pop("sink", None)
    if isinstance(callback, skorch.LRScheduler):
        for name in parameters.keys() & {"lr_lambda", "scale_fn"}:
            parameters[name] = _tabulate(parameters[name])
    description = kind.__module__, kind.__qualname__, parameters
    if isinstance(callback, _SCORING) and not scores_decide:
        with suppress(ValueError):
            return identify(description, "callbacks")
        del parameters["scoring"]  # it only adds a column to the history
    return identify(description, f"callbacks ({kind.__name__})")


def _tabulate(schedule: Callable[[int], float] | Sequence[Any] | None) -> object:
    """Stand for a function of the step by its values, since a lambda has no name."""
    if not callable(schedule):
        return schedule and [_tabulate(part) for part in schedule]
    values = []
    with suppress(LookupError, ArithmeticError, ValueError):  # it need only reach the last step
        for step in range(_TABULATED_STEPS):
            values.append(schedule(step))
    return repr(values)


def _copy(callback: object) -> Callback:
    if not hasattr(callback, "on_epoch_end"):
        raise ValueError(f"callbacks must hold skorch callbacks; got {callback!r}.")
    return callback() if isinstance(callback, type) else copy.copy(callback)


def _is_plateau(callback: Callback) -> bool:
    policy = getattr(callback, "policy", None)
    return getattr(policy, "__name__", policy) == "ReduceLROnPlateau"


def _refuse(callback: Callback, reason: str) -> None:
    raise ValueError(f"callbacks holds {type(callback).__name__}, but {reason}.")
