"""Reading what a command is given as DATA: labelled photos, or a survey's checked ones."""

from dataclasses import replace

from trapline.data.detections import attach_detections
from trapline_schema.errors import TraplineError
from trapline_survey.folder import IMAGES, is_survey
from trapline_train.datasets.combining import combine
from trapline_train.datasets.dataset import Dataset
from trapline_train.datasets.reading import read_dataset
from trapline_train.datasets.source import Source


def read_labelled(*sources: Source) -> Dataset:
    datasets = [_read_one(source) for source in sources]
    return combine(datasets) if len(datasets) > 1 else datasets[0]


def _read_one(source: Source) -> Dataset:
    folder = source.path.parent if source.path.name == IMAGES else source.path
    if not is_survey(folder):
        return read_dataset(source)
    from trapline_survey.training_data import read_checked

    if source != Source(source.path, source.detections, source.images):
        raise TraplineError(f"{folder} is a survey, so only --images and --detections apply to it.")
    dataset = read_checked(folder, source.images)
    return replace(dataset, frames=attach_detections(dataset.frames, source.detections))
