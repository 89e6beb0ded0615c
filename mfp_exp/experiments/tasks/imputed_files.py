"""The output files of an imputation: imputed values, their uncertainty, draws and a plot."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mfp_exp.data.cells import TEXT
from mfp_exp.encoders.date_formats import convert_to_timestamps
from mfp_exp.experiments.tasks.job import Job
from mfp_exp.imputation.column_table import ColumnTable
from mfp_exp.imputation.columns import ImputedColumn
from mfp_exp.imputation.summary import CELL_FIELDS, decode_cells, summarize_column
from mfp_exp.io.arrays import map_npy_file
from mfp_exp.io.data_tables import reserve_table, write_table
from mfp_exp.io.imputed_tables import (
    build_imputed_text,
    convert_to_text_frame,
    format_encoded_values,
)
from mfp_exp.io.node_table import TableGraph
from mfp_exp.io.output_types import restore_column_types
from mfp_exp.propagation.columns import sample_rows
from mfp_exp.propagation.out_of_core.column_file import ColumnFile
from mfp_exp.utils.atomic import replace_atomically

PLOT_FILE, DRAWS_DIRECTORY = "imputed.png", "draws"
MAX_PLOTTED_COLUMNS, MAX_PLOTTED_ROWS = 48, 20_000


class _Writer:
    """`add` takes each batch of imputed columns, and `close` returns the summary's lines."""

    def __init__(self, job: Job, table: ColumnTable, draw_count: int) -> None:
        self.table, self.draw_count = table, draw_count
        self.summaries: dict[int, dict[str, Any]] = {}
        self.plot_path = job.reserve_output(PLOT_FILE)
        self.draws_directory = job.reserve_output(DRAWS_DIRECTORY) if draw_count else None

    def _write_plot(self, get_imputed: Callable[[int, np.ndarray], np.ndarray]) -> None:
        """`get_imputed` maps a column index and sampled missing nodes to imputed values."""
        from mfp_exp.experiments.report.imputed_values import ColumnSample, plot_imputed_values

        table, names, samples = self.table, self.table.names, []
        by_missing_count = sorted(self.summaries, key=lambda n: -self.summaries[n]["missing"])
        indices = sorted(by_missing_count[:MAX_PLOTTED_COLUMNS])
        nodes = sample_rows(table.graph.num_nodes, 1, 0, max_rows=MAX_PLOTTED_ROWS)
        for index, column in zip(indices, table.read_unmasked(indices, nodes), strict=True):
            field = None if table.values is None else table.values[index].field
            missing_mask = np.isnan(column.data)
            imputed = get_imputed(index, nodes[missing_mask])
            samples.append(
                ColumnSample(
                    names[index],
                    column.data[~missing_mask],
                    imputed[~np.isnan(imputed)],
                    field.categories if field else None,
                    convert_to_timestamps if field and field.date_format else None,
                )
            )
        plot_imputed_values(samples, table.column_count, self.plot_path)

    def _describe_common_outputs(self) -> list[str]:
        draws = f"{self.draw_count} imputations: {self.draws_directory}"
        return [draws] * bool(self.draw_count) + [f"Plot: {self.plot_path}"]


class TableWriter(_Writer):
    """Collects all columns in memory, and writes them as tables when it is closed."""

    finished_columns = None

    def __init__(self, job: Job, table: ColumnTable, draw_count: int) -> None:
        self.table_path = reserve_table(job.reserve_output, "imputed.csv")
        self.cells_path = reserve_table(job.reserve_output, "filled.csv")
        super().__init__(job, table, draw_count)
        self.results: dict[int, ImputedColumn] = {}

    def add(self, batch: dict[int, ImputedColumn]) -> None:
        self.results |= batch
        self.summaries |= {index: summarize_column(imputed) for index, imputed in batch.items()}

    def close(self) -> list[str]:
        self._write_imputation(self.table_path, None)
        write_table(self.cells_path, self._iter_cell_frames())
        if self.draws_directory is not None:
            with replace_atomically(self.draws_directory) as temporary_path:
                for draw in range(self.draw_count):
                    self._write_imputation(temporary_path / f"imputed_{draw + 1}.csv", draw)
        self._write_plot(lambda index, _: self.results[index].values)
        uncertainty = f"Imputed cells and their uncertainty: {self.cells_path}"
        return [str(self.table_path), uncertainty, *self._describe_common_outputs()]

    def _write_imputation(self, path: Path, draw: int | None) -> None:
        graph, columns = self.table.graph, self.table.values
        assert isinstance(graph, TableGraph) and columns is not None
        replacements = {
            columns[index].name: (columns[index], imputed.get_values(draw))
            for index, imputed in self.results.items()
        }
        convert_types = partial(restore_column_types, graph.table)
        write_table(
            path, build_imputed_text(graph.table, replacements), convert_types=convert_types
        )

    def _iter_cell_frames(self) -> Iterator[pd.DataFrame]:
        ids = pa.array(self.table.graph.node_ids).cast(TEXT)
        for index, values in enumerate(self.table.values or ()):
            imputed = self.results[index]
            decoded = decode_cells(imputed, partial(format_encoded_values, values.field))
            row_count = len(imputed.nodes)
            cells = {
                "id": ids.take(imputed.nodes),
                "column": pa.repeat(pa.scalar(values.name, TEXT), row_count),
            }
            cells |= {name: decoded.get(name, pa.nulls(row_count, TEXT)) for name in CELL_FIELDS}
            yield convert_to_text_frame(pa.table(cells))


class ArrayWriter(_Writer):
    """Streams columns to arrays of nodes x features in the scratch directory, and can resume."""

    def __init__(self, job: Job, table: ColumnTable, draw_count: int) -> None:
        names = ["features", *CELL_FIELDS[1:]]
        self.paths = [job.reserve_output(f"{name}.npy") for name in names]
        super().__init__(job, table, draw_count)
        names += [f"features_{draw + 1}" for draw in range(draw_count)]
        x, directory = table.graph.x, job.preprocessor.workspace.scratch_directory
        # The scratch directory is named after the job, so no other job's columns are resumed.
        dtype = np.result_type(x.dtype, np.float32)
        self.files = [ColumnFile(directory / f"{n}.npy", x.shape, "impute", dtype) for n in names]
        # A column is finished only once the first file, which is written last, has it.
        if not all(file.finished_blocks and not file.is_complete for file in self.files):
            for file in self.files:
                file.finished_blocks, file.is_complete = [], False
        self.summaries = dict(chain(*self.files[0].finished_blocks))
        for file in self.files:
            file.reserve(len(self.files) * (table.column_count - len(self.summaries)))

    @property
    def finished_columns(self) -> set[int]:
        return set(self.summaries)

    def add(self, batch: dict[int, ImputedColumn]) -> None:
        inputs = self.table.read_unmasked(list(batch), np.arange(self.table.graph.num_nodes))
        summaries = {index: summarize_column(imputed) for index, imputed in batch.items()}

        def build_column(file_index: int, data: np.ndarray, imputed: ImputedColumn) -> np.ndarray:
            uncertainty = map(imputed.uncertainty.get, CELL_FIELDS[1:])
            values = [imputed.values, *uncertainty, *imputed.draws][file_index]
            out = np.full(len(data), np.nan) if 0 < file_index < len(CELL_FIELDS) else data.copy()
            out[imputed.nodes] = np.nan if values is None else values
            return out

        for file_index, file in reversed(list(enumerate(self.files))):
            file.write_columns(
                (index, build_column(file_index, column.data, imputed))
                for (index, imputed), column in zip(batch.items(), inputs, strict=True)
            )
            file.record_block([] if file_index else list(summaries.items()))
        self.summaries |= summaries

    def close(self) -> list[str]:
        for file in self.files:
            file.close()
        for file, path in zip(self.files, self.paths, strict=False):
            file.path.replace(path)
        features = map_npy_file(self.paths[0])
        self._write_plot(lambda index, nodes: features[nodes, index])
        if self.draws_directory is not None:
            with replace_atomically(self.draws_directory) as temporary_path:
                temporary_path.mkdir()
                for file in self.files[len(CELL_FIELDS) :]:
                    file.path.replace(temporary_path / file.path.name)
        names = ", ".join(path.name for path in self.paths[1:])
        uncertainty = f"Their uncertainty, in the same directory: {names}"
        return [str(self.paths[0]), uncertainty, *self._describe_common_outputs()]
