import ast
import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

RECIPES = Path(__file__).parent.parent / "recipes"
SCRIPTS = [*sorted(RECIPES.glob("*.py")), RECIPES / "support_desk/run.py"]
PRINTS = {
    "code_planner": "Ada, your cab is ride-7. Take an umbrella.",
    "critic": "With a critic: pass",
    "pydantic_ai_executor": "Mail: 2 calls on scripted/pydantic-ai, $0.00",
    "first_team": "my-team",
    "three_levels": "three-levels",
    "own_functions": "Booking(room='Library', seats=8)",
    "run": "agent function          pass",
}
RUN_ELSEWHERE = {"score_then_ship"}  # in tests/serving, which also checks its database


@pytest.mark.parametrize(
    "script", [path for path in SCRIPTS if path.stem not in RUN_ELSEWHERE], ids=lambda path: path.stem
)
@pytest.mark.slow
def test_a_recipe_runs_with_no_key(script, tmp_path):
    environment = {**os.environ, "ONBEAT_FORBID_REAL_MODELS": "1"}
    done = subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert PRINTS[script.stem] in done.stdout


@pytest.mark.parametrize("script", sorted(RECIPES.rglob("*.py")), ids=lambda path: path.stem)
def test_a_recipe_uses_public_names_only(script):
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("onbeat"):
            assert node.module.count(".") == 1
            assert {name.name for name in node.names} <= set(importlib.import_module(node.module).__all__)
