"""Registers the lungops pages with Airflow: an entry in the side bar, and a tab on each DAG and task."""

from airflow.plugins_manager import AirflowPlugin

from lungops.orchestration.layout import PAGES_PREFIX
from lungops.orchestration.pages import app

SIDE_BAR = {"name": "lungops", "href": f"{PAGES_PREFIX}/night", "url_route": "lungops", "nav_top_level": True}
TABS = [
    {"name": "Results", "href": f"{PAGES_PREFIX}/dag/{{DAG_ID}}", "url_route": f"results-{place}", "destination": place}
    for place in ("dag", "task_instance")
]


class LungopsPlugin(AirflowPlugin):
    name = "lungops"
    fastapi_apps = [{"name": "lungops", "app": app, "url_prefix": PAGES_PREFIX}]  # noqa: RUF012
    external_views = [SIDE_BAR, *TABS]  # noqa: RUF012
