"""`[download]`."""

from lungops.settings.section import Section


class DownloadSettings(Section):
    pass
