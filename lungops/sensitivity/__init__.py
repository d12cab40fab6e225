"""Learning from models' errors which acquisition settings they can be trusted on."""
