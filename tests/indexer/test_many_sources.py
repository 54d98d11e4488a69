"""The work of `index` and `sync` grows in proportion to the number of sources.

It is counted in function calls, which do not depend on the machine or its load.
"""

import cProfile

import pytest

from retriever import Retriever


def calls_to_index_and_sync(folder, count, as_folders):
    files = [folder / f"source{n}" / f"note{n}.txt" for n in range(count)]
    for file in files:
        file.parent.mkdir(parents=True)
        file.write_text(f"Notes on {file.stem}")
    sources = [file.parent for file in files] if as_folders else files
    with cProfile.Profile() as profile:
        index = Retriever.build(sources, folder / "index", method="bm25")
        for file in files:
            file.write_text(f"More notes on {file.stem}")
        assert len(index.sync().replaced) == count
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize("as_folders", [True, False], ids=["folders", "named files"])
def test_ten_times_the_sources_cost_about_ten_times_the_work(tmp_path, as_folders):
    calls_to_index_and_sync(tmp_path / "imports", 2, as_folders)
    few = calls_to_index_and_sync(tmp_path / "few", 30, as_folders)
    many = calls_to_index_and_sync(tmp_path / "many", 300, as_folders)
    assert many < 12 * few
