"""`stablelearn demo`."""

from pathlib import Path

import stablelearn
from stablelearn._cli.options import Switch, check_destination
from stablelearn._cli.terminal import mention, note, say, say_json, say_table
from stablelearn._core.progress import track

ROWS = 4000
TRAINING_RATE = 0.85
TEST_RATES = (0.85, 0.7, 0.5, 0.3, 0.15)


def demo(*, report: Path | None = None, seed: int = 0, json: Switch = False) -> None:
    """Show a plain model failing under selection bias, beside ours. Needs no file or network.

    Parameters
    ----------
    report
        Also audit the training rows, and write this HTML report.
    seed
        Draws other data.
    json
        Print the figures as JSON.
    """
    check_destination(report)
    from stablelearn._estimators.plain import PlainBoosting, PlainLogistic
    from stablelearn.datasets import make_label_selection

    X, y, _ = make_label_selection(ROWS, bias_rate=TRAINING_RATE, random_state=seed)
    ours = stablelearn.StableClassifier(random_state=seed)
    models = {
        "logistic": PlainLogistic(),
        "boosted trees": PlainBoosting(),
        "CRLR": stablelearn.CRLRClassifier(),
        "stable": ours,
    }
    for model in track(models.values(), "Fitting", len(models)):
        model.fit(X, y)
    roles = ours.roles_
    errors: dict[str, list[float]] = {name: [] for name in (*models, "stable, adapted")}
    tests = [
        make_label_selection(ROWS, bias_rate=rate, random_state=seed + 1 + k)
        for k, rate in enumerate(TEST_RATES)
    ]
    for name, model in models.items():
        errors[name] = [1 - model.score(test.X, test.y) for test in tests]
    errors["stable, adapted"] = [1 - ours.adapt(test.X).score(test.X, test.y) for test in tests]
    found = {role: roles.index[roles["role"] == role].tolist() for role in ("cause", "effect")}

    if json:
        say_json(
            {"training_bias_rate": TRAINING_RATE, "test_bias_rates": TEST_RATES, "errors": errors, **found}
        )
    else:
        _say_story(errors, found)
    if report is not None:
        stablelearn.audit(X, y, random_state=seed).to_html(report)
        note(f"Wrote the report to {report}.")


def _say_story(errors: dict[str, list[float]], found: dict[str, list[str]]) -> None:
    say(
        f"{ROWS:,} training rows were selected so that two columns, which cause nothing, agree with the "
        f"label {TRAINING_RATE:.0%} of the time. Error rates on new rows, as that agreement changes:"
    )
    say()
    rates = [f"{rate:.0%}{' (as trained)' if rate == TRAINING_RATE else ''}" for rate in TEST_RATES]
    rows = list(zip(rates, *errors.values(), strict=True))
    say_table(["agreement", *errors], [*rows, ("worst", *map(max, errors.values()))])
    say()
    say(f"From the training rows alone, the stable model found the causes {mention(found['cause'])}.")
    say(f"It hedged against {mention(found['effect'])}. Adapting uses the new rows, not their labels.")
    say()
    say("On your own data: stablelearn fit train.csv --target COLUMN --output my.model")
