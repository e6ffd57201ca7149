import numpy as np
import pytest
from PIL import Image, ImageDraw
from tests.helpers import frames_of, photo

from trapline.data.frames import Box
from trapline.imaging import views
from trapline.imaging.motion import find_motion, sketch
from trapline.prediction.observer import Observer
from trapline.prediction.passes import Pass
from trapline.prediction.searching import Finder
from trapline.prediction.work import require_photos
from trapline.system.hardware import cpu_quota
from trapline.system.threads import in_threads
from trapline_schema.errors import TraplineError
from trapline_schema.manifest import View

WHOLE, SUBJECTS = View("whole", 16, 12), View("subjects", 16, 16)


class Corners:
    """An engine that answers with the left and right edges' brightness."""

    name, batch_size, shapes, shown = "test", 1, [(2,)], 0

    def __call__(self, images):
        self.shown += len(images)
        return [images[:, 0, [0, -1]].mean(axis=-1).astype(np.float32) + 1]


def observe(frames, passes, limit=None):
    return Observer(passes)(frames, limit)


def walking(tmp_path, count):
    paths = []
    for at in range(count):
        image = Image.open(photo(tmp_path / f"{at}.jpg", "gray", size=(480, 360)))
        ImageDraw.Draw(image).rectangle((40 + 80 * at, 200, 100 + 80 * at, 260), "white")
        image.save(tmp_path / f"{at}.jpg")
        paths.append(tmp_path / f"{at}.jpg")
    return paths


def test_motion_finds_the_animal_and_ignores_exposure(tmp_path):
    images = [Image.open(path) for path in walking(tmp_path, 3)]
    box = find_motion([sketch(image) for image in images])[1].box
    assert box[:4] == pytest.approx((120 / 480, 200 / 360, 60 / 480, 60 / 360), abs=0.06)
    dimmed = [sketch(images[0].point(lambda value, k=k: value * k)) for k in (1, 0.9, 0.8)]
    assert [motion.box for motion in find_motion(dimmed)] == [None] * 3


def test_a_photo_is_decoded_once_for_all_passes(tmp_path, monkeypatch):
    opened, load = [], views.load_photo
    monkeypatch.setattr(
        views, "load_photo", lambda path, *more: opened.append(path) or load(path, *more)
    )
    paths = [photo(tmp_path / f"{at}.jpg", seed=at) for at in range(25)]
    passes = [
        Pass(Corners(), WHOLE),
        Pass(Corners(), WHOLE, True),
        Pass(Corners(), SUBJECTS, pooled=True),
    ]
    plain, mirrored = observe(frames_of(["a"] * 25, paths=paths), passes).frames
    assert opened == list(map(str, paths))
    assert np.array_equal(plain, mirrored[:, ::-1]) and not np.array_equal(plain, mirrored)


def test_with_a_limit_a_damaged_frame_is_replaced_by_the_next(tmp_path):
    paths = [tmp_path / "gone.jpg", *walking(tmp_path, 2)]
    seen = observe(frames_of(["a"] * 3, paths=paths), [Pass(Corners(), WHOLE)], limit=1)
    assert np.isnan(seen.frames[0][:, 0]).tolist() == [True, False, True]
    assert seen.statuses[0].startswith("missing")


def test_people_are_evidence_and_not_shown_beside_an_animal(tmp_path):
    frames, engine = frames_of(["a"], paths=walking(tmp_path, 1)), Corners()
    frames.at[0, "boxes"] = (Box(0, 0, 0.2, 0.2, 0.9), Box(0.5, 0.5, 0.2, 0.2, 0.7, "person"))
    (features,) = observe(frames, [Pass(engine, SUBJECTS, pooled=True)]).bursts
    assert engine.shown == 2
    assert features.detected[0] == pytest.approx([0.9, 0.7, 0])


@pytest.mark.parametrize("limit", [0, 1, 2])
def test_a_limit_caps_the_tiles_of_a_burst(tmp_path, limit):
    each = Pass(Corners(), SUBJECTS, pooled=True)
    observe(frames_of(["a"] * 5, paths=walking(tmp_path, 5)), [each], limit)
    assert each.engine.shown == limit


def test_periodic_damage_is_not_taken_for_a_wrong_folder(tmp_path):
    paths = [tmp_path / "gone.jpg", *[photo(tmp_path / "a.jpg")] * 49] * 40
    require_photos(frames_of(["a"] * len(paths), paths=paths))
    with pytest.raises(TraplineError, match="Most photos cannot be used"):
        require_photos(frames_of(["a"] * 40, paths=paths[::50]))


def test_work_never_runs_far_ahead_of_its_reader():
    taken = []
    results = in_threads(str, (taken.append(at) or at for at in range(1000)), threads=2)
    assert [next(results) for _ in range(3)] == ["0", "1", "2"]
    assert len(taken) < 10


@pytest.mark.parametrize(("quota", "cores"), [("150000 100000", 2), ("max 100000", None)])
def test_the_containers_cpu_quota(tmp_path, quota, cores):
    (tmp_path / "cpu.max").write_text(quota)
    assert cpu_quota(tmp_path) == cores


def test_rows_may_be_several_pictures_of_one_file(tmp_path):
    first, *rest = (Image.new("RGB", (16, 12), (level,) * 3) for level in (10, 20, 30))
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    frames = frames_of(["a"] * 4, paths=[tmp_path / "a.tif"] * 4).assign(position=range(4))
    seen = observe(frames, [Pass(Corners(), WHOLE)])
    assert seen.frames[0][:3, 0].tolist() == [11, 21, 31]
    assert seen.statuses[3].startswith("unreadable")


@pytest.mark.parametrize(("confidence", "is_named"), [(0.02, False), (0.3, True)])
def test_a_clearly_empty_burst_is_not_shown_to_the_network_for_names(
    tmp_path, confidence, is_named
):
    class Sure:
        name, batch_size, shapes = "test", 1, [(2,), (1, 1, 5)]

        def __call__(self, images):
            cell = np.array([confidence, 0.1, 0.1, 0.5, 0.5], np.float32)
            return [np.ones((len(images), 2), np.float32), np.tile(cell, (len(images), 1, 1, 1))]

    names = Pass(Corners(), SUBJECTS)
    own = Pass(Corners(), SUBJECTS, pooled=True, finder=Finder(Sure(), WHOLE), names=names)
    (features,) = observe(frames_of(["a"] * 3, paths=walking(tmp_path, 3)), [own]).bursts
    assert names.engine.shown == is_named == features.captioned.any()
    assert own.engine.shown == 1  # What moved most, as the finder is unsure.
