"""`[sensitivity]`."""

from lungops.settings.section import Section


class SensitivitySettings(Section):
    pass
