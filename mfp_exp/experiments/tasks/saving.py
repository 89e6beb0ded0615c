"""Save a job's fitted estimator to `DIR/model`."""

from mfp_exp.errors import InputError
from mfp_exp.estimators.base import GraphEstimator
from mfp_exp.experiments.tasks.job import Job
from mfp_exp.serialization.model_directory import validate_output_directory

MODEL_DIRECTORY_NAME = "model"


def save_model(estimator: GraphEstimator, job: Job) -> str:
    """Save `estimator` if possible, and return the line for the job's summary."""
    directory = job.output_directory / MODEL_DIRECTORY_NAME
    try:
        # Only an earlier model is moved aside, never some other directory of that name.
        validate_output_directory(directory)
        estimator.save(job.reserve_output(MODEL_DIRECTORY_NAME))
    except InputError as error:
        return f"The model was not saved: {error}"
    return f"Model: {directory}"
