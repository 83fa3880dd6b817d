"""Jobs for cells, with no data fetched."""

from repro.execution.jobs import TrainingJob
from repro.training.sizes import DataSizes


def job_of(cell, root, digests=None):
    data = DataSizes(1438, 10)
    return TrainingJob(
        cell=cell, root=root, digests=digests or {}, dataset="digits", data_dir=root, data=data
    )
