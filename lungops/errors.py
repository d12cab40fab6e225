"""The three ways in which lungops says no. Each message names the item, the cause and the mend."""


class LungopsError(Exception):
    """A mistake that the user must correct, such as a wrong setting. Retrying does not help."""


class Rejection(LungopsError, ValueError):
    """Bad data in one item. A stage stores the message as the item's reason and goes on."""


class Outage(LungopsError):
    """Something that should be reachable is not. The stage stops, and a retry may succeed."""
