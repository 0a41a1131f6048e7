from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from groundplan.language.tagger import WEIGHTS_PATH, load_tagger  # noqa: E402
from groundplan.language.tags import Tag  # noqa: E402
from groundplan_training.common.recipe_files import load_recipe, run_pipeline  # noqa: E402
from groundplan_training.language.generator import InstructionGenerator  # noqa: E402
from groundplan_training.language.network import TaggerNetwork  # noqa: E402
from groundplan_training.language.pipeline import evaluate_tagger  # noqa: E402


def test_generator_is_deterministic_and_uses_every_tag():
    first, second = (
        [g.generate_sample() for _ in range(1500)] for g in [InstructionGenerator(0, ["gizmo"]) for _ in "ab"]
    )
    assert first == second
    assert {token.tag for sample in first for token in sample.tokens} == set(Tag)


def test_numpy_inference_matches_the_torch_network():
    words, tagger = ["put", "the", "gizmo", "#3", "on", "the", "shelf"], load_tagger()
    with np.load(WEIGHTS_PATH) as arrays:
        network = TaggerNetwork(arrays["piece_embeddings"].shape[1]).eval()
        network.load_state_dict({name: torch.from_numpy(arrays[name]) for name in network.state_dict()})
    features = tagger.features.extract_features(words, (), ())
    logits = network(*(torch.from_numpy(part)[None] for part in features))[0].detach()
    np.testing.assert_allclose(tagger.predict_tags(words).tags, logits[:, :-1].softmax(dim=1), atol=1e-4)


def test_shipped_weights_fit_the_current_grammar():
    assert evaluate_tagger(load_tagger(), 200, seed=1) > 80


@pytest.mark.slow
def test_recipe_trains_a_loadable_tagger(tmp_path):
    report = run_pipeline(load_recipe(Path("cpu-instruction-tagger"), ["steps=500", "test=100"]), tmp_path)
    assert report["test"]["trained"] > 20
    assert Path(report["weights"]).stat().st_size < 5 * 10**6
