"""Apply a saved model to new data."""

from mfp_exp.errors import InputError
from mfp_exp.estimators.imputer import NodeImputer
from mfp_exp.estimators.link_predictor import LinkPredictor
from mfp_exp.experiments.tasks.impute import run_imputation
from mfp_exp.experiments.tasks.job import Job, TaskResult
from mfp_exp.experiments.tasks.link import predict_links
from mfp_exp.experiments.tasks.predictions import PREDICTIONS_FILE, build_predictions_table
from mfp_exp.io.data_tables import reserve_table, write_table
from mfp_exp.settings import Count


def predict(job: Job, suggestions: Count = 10, pairs: str | None = None) -> TaskResult:
    """Write the predictions, imputed values or link scores of `job.model`.

    Args:
        job: The graph and the loaded model.
        suggestions: For a link predictor, the number of new neighbours for each node.
        pairs: For a link predictor, a file of pairs to score instead.
    """
    if sparsity := job.preprocessor.mask.sparsity:
        raise InputError(f"task=predict requires sparsity=0, got {sparsity}")
    if isinstance(job.model, NodeImputer):
        return run_imputation(
            job, job.model, job.model.build_column_table(job.preprocessor.graph), fit=False
        )
    if isinstance(job.model, LinkPredictor):
        return predict_links(job, pairs, suggestions)
    if pairs is not None:
        raise InputError("task.pairs needs a model from task=link")
    graph, path = job.preprocessor.graph, reserve_table(job.reserve_output, PREDICTIONS_FILE)
    prediction = job.model.compute_prediction(graph, job.preprocessor.workspace)
    write_table(path, build_predictions_table(graph, job.model.model_, prediction.outputs))
    summary = [f"{graph.num_nodes:,} nodes, {prediction.new_node_count:,} of them new to the model"]
    if prediction.unmatched_row_count:
        summary.append(prediction.describe_unmatched_rows())
    metrics = {
        "predicted_nodes": graph.num_nodes,
        "new_nodes": prediction.new_node_count,
        "unmatched_rows": prediction.unmatched_row_count,
    }
    return TaskResult(metrics, [*summary, f"Predictions: {path}"])
