from ftrnn import SoftSensor

MARKUP = "<b>$x$</b><script>alert(1)</script>"


def test_a_notebook_shows_a_models_errors_and_its_names_as_text(sensor):
    page = sensor.rename("a", MARKUP)._repr_html_()
    assert "<script>" not in page
    assert "&lt;b&gt;$x$" in page
    assert f"{sensor.expected_errors().rmse['b'].item():.4g}" in page


def test_a_model_that_is_not_fitted_falls_back_on_its_repr():
    assert SoftSensor(["u"], ["y"])._repr_html_() is None


def test_an_explanation_shows_its_effects(sensor):
    found = sensor.explain(system="b")
    assert all(f"<td>{x:.4g}</td>" in found._repr_html_() for x in found.effects["gain"])
