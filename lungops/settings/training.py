"""`[heads]` and `[training]`."""

from lungops.settings.section import Section


class HeadSettings(Section):
    use: tuple[str, ...] = ("logistic", "random-forest", "catboost")


class TrainingSettings(Section):
    folds: int = 5
