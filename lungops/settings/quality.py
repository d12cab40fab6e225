"""`[quality]`."""

from lungops.settings.section import Section


class QualitySettings(Section):
    pass
