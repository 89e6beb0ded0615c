"""`links.csv` and its Parquet copy: each node's suggestions, or the scores of the user's pairs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mfp_exp.estimators.link_graph import LinkGraph
from mfp_exp.experiments.tasks.job import Job
from mfp_exp.io.data_tables import reserve_table, write_table
from mfp_exp.io.files import read_cells
from mfp_exp.io.frames import render_series
from mfp_exp.io.options import get_file_options
from mfp_exp.io.pairs import find_node_indices, read_pairs

FILE_NAME = "links.csv"


class LinkOutput:
    """Reserves the output files and reads the pairs, so that invalid ones fail before training.

    Args:
        job: Provides the graph, the output directory and `dataset.encoding`.
        pairs_path: The file of pairs to score, or None to write suggestions.
        suggestion_count: The number of suggestions for each node.
    """

    def __init__(self, job: Job, pairs_path: str | None, suggestion_count: int) -> None:
        graph, self.suggestion_count, self.pair_ids = job.preprocessor.graph, suggestion_count, None
        if pairs_path is not None:
            path, ids = Path(str(pairs_path)).expanduser(), render_series(graph.typed_ids)
            # Not the separator or the sheet: the file may be an earlier links.csv.
            file_options = get_file_options({"encoding": job.settings.get("encoding")}, "edges")
            cells = read_cells(path, file_options=file_options, edges=True)
            # Stored as ids, because the model may order the nodes differently.
            self.pair_ids = [ids.take(nodes) for nodes in read_pairs(cells, ids, graph.schema)]
            job = replace(job, inputs=(*job.inputs, path))
        self.path = reserve_table(job.reserve_output, FILE_NAME)

    def write(self, graph: LinkGraph) -> list[str]:
        """Write the files, and return their summary lines."""
        if self.pair_ids is None:
            table = graph.suggest_links(self.suggestion_count)
            description = f"Up to {self.suggestion_count:,} suggestions for each node"
        else:
            pairs = [find_node_indices(ids, graph.id_strings, FILE_NAME) for ids in self.pair_ids]
            table = graph.build_score_table(np.stack(pairs))
            description = f"Scores of {len(table):,} pairs"
        write_table(self.path, table, "%.6g")
        return [f"{description}: {self.path}", f"A score is {graph.model.score_description}."]
