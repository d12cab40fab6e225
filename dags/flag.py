"""Learns the acquisition region from the models' out-of-fold failures, and gives every scan a verdict.

| If | Then |
|---|---|
| All verdicts are `no_region` | The failures do not follow the scanner settings, or there are too few cases to tell. `reason` in `scan_flags` says which. |
| Many verdicts are `unknown` | Those scans lack a parameter that the region limits. |
"""

from lungops.orchestration.defaults import FLAGS, MODELS, stage_dag
from lungops.orchestration.tasks import announce_flags, whole_stage
from lungops.stages.names import Stage

with stage_dag(Stage.flag, schedule=[MODELS], runbook=__doc__) as dag:
    whole_stage(Stage.flag, publishes=FLAGS) >> announce_flags()
