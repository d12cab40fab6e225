"""Registers the lungops pages with Airflow."""
