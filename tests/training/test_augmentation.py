import numpy as np
import pytest
from PIL import Image
from tensorflow.keras.preprocessing.image import ImageDataGenerator
from tests.helpers import photo

from trapline_train.finetuning.augmentation import augment, image_data_generator
from trapline_train.recipes.recipe import load_recipe


@pytest.mark.parametrize("size", [(64, 64), (96, 60)])
@pytest.mark.parametrize("recipe", ["inceptionv3", "efficientnet-b3"])
def test_the_fast_warp_gives_image_data_generators_pixels(tmp_path, recipe, size):
    pixels = np.asarray(Image.open(photo(tmp_path / "a.jpg", size=size)))
    generator = image_data_generator(load_recipe(recipe).training.augmentation)
    assert type(generator) is ImageDataGenerator
    for seed in range(25):
        expected = generator.random_transform(pixels.astype(np.float32), seed)
        assert abs(augment(generator, pixels, seed) - expected).max() <= 1.01
