from tests.python.operator_page import PAGE, render


def test_the_page_is_current():
    assert PAGE.read_text() == render(), "run `python -m tests.python.operator_page`"
