"""k8s/ matches the chart."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from deploy.tools import (
    PROFILES,
    ROOT,
    VISION_PROFILES,
    find_tool,
    index_resources,
    render_chart,
    render_overlay_text,
)


def test_rendering_again_changes_no_file(tmp_path):
    def read_manifests(root):
        return {
            path.relative_to(root): path.read_text()
            for name in ("helm", "k8s")
            for path in (root / name).rglob("*.yaml")
        }

    for name in ("helm", "k8s"):
        shutil.copytree(ROOT / name, tmp_path / name)
    environment = os.environ | {
        "PATH": str(Path(find_tool("helm")).parent),
        "GROUNDPLAN_CONFIG": "not-for-the-chart",
    }
    subprocess.run([sys.executable, tmp_path / "k8s/render.py"], env=environment, check=True)
    assert read_manifests(tmp_path) == read_manifests(ROOT), "run scripts/render-k8s"


@pytest.mark.parametrize("profile", PROFILES | VISION_PROFILES)
def test_overlay_matches_rendered_chart(profile):
    expected = render_chart(*(PROFILES | VISION_PROFILES)[profile])
    for resource in expected.values():
        for label in ("app.kubernetes.io/managed-by", "helm.sh/chart"):
            del resource["metadata"]["labels"][label]
    assert index_resources(render_overlay_text(profile)) == expected
