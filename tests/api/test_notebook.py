"""The example notebook, in a real kernel."""

import pytest

from support import ROOT

pytestmark = [pytest.mark.lengthy, pytest.mark.learning]


def test_the_example_notebook_runs_and_shows_its_curve_and_film():
    nbformat, nbclient = map(pytest.importorskip, ["nbformat", "nbclient"])
    notebook = nbformat.read(ROOT / "examples/notebook.ipynb", as_version=4)
    checks = "assert score['mean_return'] > 200, score\nassert own_score['mean_return'] > 0.8"
    notebook.cells.append(nbformat.v4.new_code_cell(checks))
    nbclient.NotebookClient(notebook, timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = [output.get("data", {}).get("text/html", "") for output in outputs]
    views = [page for page in pages if "<progress" in page]
    assert len(views) == 2
    assert '<progress value="10000" max="10000">' in views[0]
    assert all("<polyline" in view for view in views)
    assert sum("data:image/gif" in page for page in pages) == 1
    assert not any("Time Elapsed" in output.get("text", "") for output in outputs)
