"""The findings in plain words."""

from shiftlab.diagnosis.findings import Advice, Answer, Baseline, Diagnosis, Range, Tone
from shiftlab.errors import quote
from shiftlab.report.figures import amount, chance, error, interval
from shiftlab.tables.notes import listing, percent

LEAST_EFFECTIVE = 30
"""Below this effective sample size, the intervals are not to be trusted."""

Reply = tuple[str, str, Tone]


def advice(found: Diagnosis) -> Advice:
    """What to do about the shift: the first case that applies."""
    model, prior = found.baseline, found.prior
    if found.weights is None:
        return "no overlap"
    if not found.shift.found:
        return "no shift"
    if prior and prior.test:
        return "classes"
    if found.weights.effective_size < LEAST_EFFECTIVE:
        return "too few rows"
    if found.unbalanced or not (model and model.gain and model.test and model.weighted_test):
        return "unclear"
    if abs(model.test.value - model.weighted_test.value) <= model.test.value / 100:
        return "unclear"
    return "helps" if model.gain.low > 0 else "hurts" if model.gain.high < 0 else "unclear"


def answers(found: Diagnosis) -> tuple[Answer, ...]:
    return tuple(Answer(question, *reply(found)) for question, reply in _QUESTIONS.items())


def _shift(found: Diagnosis) -> Reply:
    evidence = chance(found.shift.p_value)
    if not found.shift.found and found.overlap.status != "full":
        detail = f"The tests find no shift ({evidence}), but the tables do not fully overlap."
        return "Perhaps, in a few rows.", detail, "note"
    if not found.shift.found:
        detail = f"The tables differ no more than chance allows ({evidence})."
        return (
            "No sign of it.",
            f"{detail} A shift too small for these rows would not show.",
            "good",
        )
    names = [column.name for column in found.columns if column.shifted]
    where = f"Yes, in {listing(names, 3)}." if names else "Yes, though no single column shows it."
    detail = (
        f"The difference is beyond chance ({evidence}). A classifier tells which table a row is "
        f"from {found.shift.accuracy:.0%} of the time, where guessing gives 50%."
    )
    return where, detail, "note"


def _overlap(found: Diagnosis) -> Reply:
    status, columns = found.overlap.status, found.overlap.columns
    if status == "full" and found.unbalanced:
        detail = "No test rows were found beyond the training rows, but the weights do not balance"
        return "It is in doubt.", f"{detail} {listing(found.unbalanced)}.", "note"
    if status == "full":
        return "Yes.", "The test rows lie where there are training rows.", "good"
    where = f", in {listing(columns)}" if columns else ", on several columns taken together"
    rows = f"{percent(found.overlap.uncovered)} of the test rows lie"
    if status == "partial":
        detail = f"{rows} where there are few training rows or none{where}."
        return "Only in part.", f"{detail} Weights cannot make up for that.", "note"
    remedy = "If an id or a time is the cause, leave it out with --ignore (in Python, ignore=)."
    return "No.", f"{rows} beyond all training rows{where}. {remedy}", "bad"


def _prior(found: Diagnosis) -> Reply:
    prior = found.prior
    if prior is None:
        return "Not checked.", "That needs a target with classes.", "unknown"
    evidence = chance(prior.p_value)
    if not found.shift.found:
        return "There is no shift to explain.", "", "good"
    if not prior.fits:
        return "No.", f"The test rows are no mixture of the training classes ({evidence}).", "note"
    detail = f"The test rows fit a mixture of the training classes ({evidence})"
    if prior.test is None:
        return "It cannot be told.", f"{detail}, but the classes look too alike.", "unknown"
    moves = zip(prior.classes, prior.train, prior.test, strict=True)
    name, old, new = max(moves, key=lambda move: round(move[2] - move[1], 6))
    return "It could be.", f"{detail}, with {quote(name)} up from {old:.0%} to {new:.0%}.", "note"


def _size(found: Diagnosis) -> Reply:
    if found.weights is None:
        return "None.", "No weights are computed for tables that do not overlap.", "unknown"
    size, rows = found.weights.effective_size, found.rows[0]
    answer = f"An effective {size:,.0f} of the {rows:,} training rows."
    detail = f"The largest weight is {amount(found.weights.largest)} times the mean."
    if size < LEAST_EFFECTIVE:
        return answer, f"{detail} That leaves too few rows to trust any estimate below.", "bad"
    return answer, detail, "good" if size > rows / 4 else "note"


def _balance(found: Diagnosis) -> Reply:
    before = f"{100 * found.columns[0].gap:.0f} points ({quote(found.columns[0].name)})"
    if found.weights is None:
        return "Not checked.", f"The largest gap between the tables is {before}.", "unknown"
    worst = max(found.columns, key=lambda column: column.weighted_gap or 0)
    detail = (
        f"The largest gap between the tables is {before} before weighting, and "
        f"{100 * (worst.weighted_gap or 0):.0f} ({quote(worst.name)}) after."
    )
    if found.unbalanced:
        return f"Not {listing(found.unbalanced)}.", detail, "note"
    if found.weights.effective_size < LEAST_EFFECTIVE:
        return "Too few rows are left to tell.", detail, "unknown"
    return "Yes, as far as these rows can show.", detail, "good"


def _error(found: Diagnosis) -> Reply:
    model = found.baseline
    if model is None:
        why = "No model could be fitted; see the notes." if found.target else "That needs a target."
        return "Not estimated.", why, "unknown"
    detail = (
        f"A {model.model} for {quote(found.target)} has an {model.metric} of "
        f"{error(model.train.value, model.metric)} on held-out training rows."
    )
    if model.test is None or model.weighted_test is None:
        return "It cannot be estimated.", detail, "unknown"
    detail += f" Fitted with the weights, its test {model.metric} would be "
    detail += f"{interval(model.weighted_test, model.metric)}."
    estimate = interval(model.test, model.metric)
    if other := _by_classes(found):
        either = f"{interval(other, model.metric)} if only the class shares changed"
        return f"An {model.metric} of {either}, and otherwise {estimate}.", detail, "note"
    if doubt := _describe_doubt(found):
        unreliable = f"The estimate is {estimate} without weights, but {doubt}."
        return "It cannot be estimated reliably.", f"{unreliable} {detail}", "unknown"
    answer = f"An {model.metric} of {estimate} without weights."
    if found.overlap.status == "partial":
        return answer, f"{detail} It may be far worse where the tables do not overlap.", "note"
    return answer, detail, "note" if model.test.low > model.train.high else "good"


def _describe_doubt(found: Diagnosis) -> str | None:
    """Why the estimates that rest on the weights may be wrong beyond their intervals, if so."""
    if found.weights is not None and found.weights.effective_size < LEAST_EFFECTIVE:
        return "the weights rest on too few training rows"
    if found.unbalanced:
        return f"the weights do not balance {listing(found.unbalanced, 3)}"
    return None


def _by_classes(found: Diagnosis) -> Range | None:
    """The unweighted model's test error under prior shift, where that explains the shift."""
    return found.prior.error if found.prior and found.advice == "classes" else None


def _help(found: Diagnosis) -> Reply:
    model, prior = found.baseline, found.prior
    match found.advice:
        case "no overlap":
            return "No.", "Only labelled rows that are like the test rows can help.", "bad"
        case "no shift" if found.overlap.status != "full":
            return "No.", "Weights cannot stand in for test rows beyond the training rows.", "note"
        case "no shift":
            return "There is no need.", "With no shift to correct, weights only add noise.", "good"
        case "too few rows":
            return "Unlikely.", "The weights rest on too few training rows.", "bad"
        case "classes" if prior and prior.error and prior.adjusted_error:
            detail = (
                "If only their shares changed, adjusting the predictions to them "
                f"(sl.labels.adjust) takes the error rate from {prior.error.value:.1%} to "
                f"{prior.adjusted_error.value:.1%}. Weights from the features would mislead."
            )
            return "Look at the classes first.", detail, "note"
    if model is None:
        return "It cannot be told.", "That needs a target to fit a model to.", "unknown"
    if model.gain is None:
        return "It cannot be told.", "The weights rest on too few labelled rows.", "unknown"
    if doubt := _describe_doubt(found):
        return "It cannot be told.", f"The shift is not corrected: {doubt}.", "unknown"
    best, worst = (_change(model, -gain) for gain in (model.gain.high, model.gain.low))
    unit = " points" * (model.metric == "error rate")
    detail = f"Weights change the baseline's {model.metric} by between {best} and {worst}{unit}."
    if found.advice == "helps":
        return "Likely.", f"{detail} A more flexible model may gain less.", "good"
    detail += " They are still needed to estimate a model's test error."
    return "No, it likely hurts." if found.advice == "hurts" else "No clear gain.", detail, "note"


def _change(model: Baseline, change: float) -> str:
    if model.metric == "error rate":
        return f"{100 * change:+.1f}"
    return "+" * (change >= 0) + amount(change)


def _limits(found: Diagnosis) -> Reply:
    model = found.baseline
    if model is None or model.observed is None:
        return (
            "Whether the target still depends on the features as it did.",
            "Every estimate here assumes so, and a change leaves no trace in the features. To "
            "find out, label a random sample of the test rows.",
            "unknown",
        )
    seen = f"The test table has labels, which show an {model.metric} of "
    if model.labelled_fraction < 1:
        seen = (
            f"{percent(model.labelled_fraction)} of the test rows have labels. If they are a "
            f"random sample, they show an {model.metric} of "
        )
    seen += f"{interval(model.observed, model.metric)} without weights"
    if model.weighted_observed:
        seen += f" and {error(model.weighted_observed.value, model.metric)} with them"
    if model.test is None:
        return "Here the test labels tell.", f"{seen}.", "note"
    if (other := _by_classes(found)) and model.observed.agrees(other):
        return "Here the test labels agree with a change of class shares.", f"{seen}.", "good"
    if model.confirmed and _describe_doubt(found):
        return "Here the test labels tell.", f"{seen}.", "note"
    if model.confirmed:
        return "Here the test labels agree with the estimate.", f"{seen}.", "good"
    cause = "The target may depend on the features in a new way, which weights cannot correct."
    if doubt := _describe_doubt(found):
        cause = f"The cause may be that {doubt}, or a new dependence on the features."
    elif found.overlap.status == "partial":
        cause = "The rows with no overlap may be the cause, or a new dependence on the features."
    return "Here the test labels differ from the estimate.", f"{seen}. {cause}", "bad"


_QUESTIONS = {
    "Did the data shift?": _shift,
    "Do the tables overlap?": _overlap,
    "Is it only a change of class shares?": _prior,
    "How many rows do the weights leave?": _size,
    "Do the weights balance the columns?": _balance,
    "What test error is to be expected?": _error,
    "Will training with weights help?": _help,
    "What cannot be known without test labels?": _limits,
}
