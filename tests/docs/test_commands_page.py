from scripts.commands_page import PAGE, commands_page


def test_the_commands_page_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == commands_page(), (
        "Run: .venv/bin/python -m scripts.commands_page"
    )
