"""All that knows Airflow: the tasks behind the DAGs, the pages, and starting the services."""
