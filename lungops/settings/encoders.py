"""`[encoders.NAME]`: a user's own encoder, or changes to a built-in one."""

from lungops.settings.section import Section


class EncoderSettings(Section):
    pass
