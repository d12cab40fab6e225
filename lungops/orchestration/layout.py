"""Names that the DAGs and the commands share. Importing this does not import Airflow."""

from lungops.stages.names import Stage

DEVICES = ("cpu", "gpu")
"""Each is also the name of a Celery queue."""
PAGES_PREFIX = "/lungops"


def pool_name(device: str) -> str:
    return f"lungops_{device}"


def dag_id(stage: Stage) -> str:
    """Downloading is the first task of the ingest DAG; every other stage has a DAG of its own."""
    return f"lungops_{Stage.ingest if stage == Stage.download else stage}"


PAGE_OF_DAG = {
    dag_id(Stage.ingest): "rejections",
    dag_id(Stage.validate): "checks",
    dag_id(Stage.extract): "night",
    dag_id(Stage.train): "leaderboard",
    dag_id(Stage.flag): "flags",
}
