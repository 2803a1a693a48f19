import numpy as np
import pytest
from PIL import Image

from framefit.engine import ArraySource
from framefit.engine.vision.fetching import fetch_all


@pytest.fixture(scope="session")
def fetched(request):
    """Google's models, which the product's own fetcher puts in pytest's cache."""
    return fetch_all(request.config.cache.mkdir("mediapipe"), lambda share: None)


@pytest.fixture
def models(fetched, monkeypatch):
    monkeypatch.setenv("FRAMEFIT_MODELS", str(fetched))
    return fetched


@pytest.fixture(scope="session")
def astronaut():
    """NASA's portrait of Eileen Collins, which is in the public domain."""
    from skimage.data import astronaut

    return Image.fromarray(astronaut())


@pytest.fixture
def add(app):
    return app.scene.create_object("lens").add_component


@pytest.fixture
def show(add):
    """Makes a source that has this picture."""

    def source_of(picture):
        (source := add(ArraySource())).push(np.asarray(picture))
        return source

    return source_of
