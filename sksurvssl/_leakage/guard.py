"""The check that precedes every score."""

from collections.abc import Sized
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sksurv import metrics

from sksurvssl._validation import Data, Floats, Mask, Subjects, find_subjects

_SCORER_WRAPPERS = (
    metrics.as_concordance_index_ipcw_scorer,
    metrics.as_cumulative_dynamic_auc_scorer,
    metrics.as_integrated_brier_score_scorer,
)


class Prepared(Protocol):
    """Rows that a model has read."""

    def __len__(self) -> int: ...

    @property
    def fingerprints(self) -> Floats:
        """Give a number for each row, which recognises it."""


class Evidence(NamedTuple):
    """What a fitted model knows of the rows that are about to be scored."""

    prepared: Prepared
    """The rows as the model read them. Its methods take this in place of `X`."""
    trained: Mask
    """The row was a training row."""
    related: Mask
    """The row's subject was in the training set."""
    pretrained: Mask | bool = False
    """An encoder that this fit did not train saw the outcome of the row's subject."""
    saw_outcomes: bool = True
    """Whether the model learned from outcomes at all."""


@runtime_checkable
class Auditable(Protocol):
    """A model that remembers its training rows."""

    def __sksurvssl_evidence__(self, X: Data, subjects: Subjects) -> Evidence:
        """Compare the rows of `X` with those of training."""


@runtime_checkable
class _FittedSearch(Protocol):
    best_estimator_: BaseEstimator


class _Step(NamedTuple):
    """One estimator of a composite model."""

    estimator: BaseEstimator
    frozen: bool


class Audited(NamedTuple):
    """The last step of a model, and rows that it may score."""

    predictor: BaseEstimator
    features: Data
    """`X` after all earlier steps."""
    prepared: Sized
    """The same, in the form that spares `predictor` from reading it again."""


def audit(model: BaseEstimator, X: Data, groups: ArrayLike | None = None) -> Audited:
    """Raise if a score of `model` on `X` would be too good because of what it has seen."""
    subjects = find_subjects(X, groups)
    *transformers, last = _steps(model)
    findings = []
    for transformer, frozen in transformers:
        if isinstance(transformer, Auditable):
            evidence = transformer.__sksurvssl_evidence__(X, subjects)
            findings.append(_as_frozen(evidence) if frozen else evidence)
            X = evidence.prepared  # type: ignore[assignment]
        X = transformer.transform(X)
    prepared: Sized = X
    if isinstance(last.estimator, Auditable):
        findings.append(last.estimator.__sksurvssl_evidence__(X, subjects))
        prepared = findings[-1].prepared
    _judge(findings, subjects)
    return Audited(last.estimator, X, prepared)


def _steps(model: BaseEstimator, *, frozen: bool = False) -> list[_Step]:
    """Look through searches, scikit-survival's wrappers, pipelines and frozen estimators."""
    if isinstance(model, FrozenEstimator):
        return _steps(model.estimator, frozen=True)
    if isinstance(model, Pipeline):
        parts = [part for _, part in model.steps if part not in (None, "passthrough")]
        return [step for part in parts for step in _steps(part, frozen=frozen)]
    if isinstance(model, _FittedSearch):
        return _steps(model.best_estimator_, frozen=frozen)
    if isinstance(model, _SCORER_WRAPPERS) and hasattr(model, "estimator_"):
        return _steps(model.estimator_, frozen=frozen)
    return [_Step(model, frozen)]


def _as_frozen(evidence: Evidence) -> Evidence:
    """Count a frozen step's training set as pretraining: it is not the one being evaluated."""
    nobody = np.zeros_like(evidence.related)
    seen = evidence.related if evidence.saw_outcomes else nobody
    return evidence._replace(trained=nobody, related=nobody, pretrained=evidence.pretrained | seen)


def _judge(findings: list[Evidence], subjects: Subjects) -> None:
    for evidence in findings:
        _refuse(
            evidence.related & ~evidence.trained,
            subjects,
            "are other visits of subjects in the training set",
            "Split by subject, with sksurvssl.model_selection.SurvivalKFold",
        )
    trained = np.any([evidence.trained for evidence in findings], axis=0)
    for evidence in findings:
        _refuse(
            evidence.pretrained & ~trained,
            subjects,
            "belong to subjects whose outcomes the frozen encoder saw in pretraining",
            "Pass the encoder unfrozen, so that each fold pretrains on its own training subjects",
        )


def _refuse(leaked: Mask, subjects: Subjects, why: str, remedy: str) -> None:
    if leaked.any():
        row = leaked.argmax()
        first = f"row {row}" if subjects is None else f"subject {str(subjects[row])!r}"
        raise ValueError(
            f"Refusing to score because of leakage: {leaked.sum()} of {len(leaked)} rows {why} "
            f"(first: {first}), so the score would be too good. {remedy}. If these are other "
            "people who share an ID, give them distinct IDs."
        )
