"""The parts of the train stage. Only `fits`, `scores` and `promotion` load the learning libraries."""
