"""The submission's entry point: read data/, predict, and write submission.csv."""

import os
import sys
import time
from pathlib import Path

STARTED = time.monotonic()  # before the slow imports, which count against the time limit
sys.dont_write_bytecode = True

from trapline.io.tables import write_table
from trapline.models.model import FOLDER_IN_ZIP, load_model
from trapline.prediction import status
from trapline.prediction.deadline import Deadline
from trapline.prediction.pipeline import predict_frames
from trapline.prediction.template import count_unpredicted, fill_template, read_task
from trapline.system import server
from trapline.system.console import command_line, log

UNPACKED = Path(__file__).absolute().parent


def main() -> None:
    with command_line(), status.collect_warnings() as warnings:
        server.behave_as_pandas_3()
        data, output = server.find_data_and_output(UNPACKED)
        model = load_model(UNPACKED / FOLDER_IN_ZIP)
        task = read_task(data, model.manifest)
        deadline = Deadline(model.manifest.time_limit_seconds, STARTED)
        predictions = predict_frames(model, task.frames, runner=deadline)
        table = fill_template(task, predictions, model.manifest)
        write_table(output, table, float_format="%.7g")
        log.info("Wrote %d rows to %s.", len(table), output)
        unpredicted_row_count = count_unpredicted(task, predictions)
        log.info("Rows without a prediction: %d.", unpredicted_row_count)
        if status_file := os.environ.get(status.PATH_VARIABLE):
            timing = deadline.measure_timing(int(os.environ.get(status.FULL_SIZE_VARIABLE, 0)))
            result = status.Status(
                unpredicted_row_count,
                deadline.list_backends(),
                tuple(warnings),
                deadline.count_degraded_sequences(),
                timing,
            )
            status.write_status(Path(status_file), result)


if __name__ == "__main__":
    main()
