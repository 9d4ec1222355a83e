import sys

from benchmarks import __main__ as command
from benchmarks import pages, summary


def test_filling_a_page_rewrites_only_the_named_slots():
    def page(first):
        slot = "<!-- generated: {} -->\n\n{}\n\n<!-- end -->\n"
        return f"Before.\n{slot.format('a', first)}Between.\n{slot.format('b', 'kept')}"

    assert pages.filled(page("old\nlines"), {"a": r"new \1", "c": "unused"}) == page(r"new \1")


def test_a_part_past_its_limit_is_kept_and_one_that_crashes_leaves_the_old_results(tmp_path, monkeypatch):
    monkeypatch.setattr(summary, "RESULTS", tmp_path)
    for script in ("import sys; open(sys.argv[2], 'w').write('ours\\n7\\n'); sys.exit(1)", "1 / 0"):
        monkeypatch.setattr(command, "command", lambda *_, script=script: [sys.executable, "-c", script])
        assert command.run("part", None) == 1
        assert summary.kept("part").to_dict("records") == [{"ours": 7, "machine": command.machine()}]
