import matplotlib.pyplot as plt
import pytest

from capacity.__main__ import main


def test_it_prints_the_table_and_saves_the_picture(tmp_path, capsys):
    main(["bernoulli", "--k", "1", "10", "1e2", "--plot", str(tmp_path / "study.png")])
    plt.close()
    assert "2.151184831" in capsys.readouterr().out
    assert (tmp_path / "study.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("poisson --rate 0 20 --background 3", "0.894712780"),
        ("normal --mean -5e0 5 --sd 1", "1.218831188"),
        ("binomial --n 10", "1.232456612"),
        ("negative-binomial --r 3 --p 0.3 0.95", "NegativeBinomial(3, p=(0.3, 0.95))"),
        ("uniform --high 1 2", "0.2271"),
    ],
)
def test_other_families_and_their_ranges(line, shown, capsys):
    main([*line.split(), "--k", "1"])
    assert shown in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "words"),
    [("bernoulli --k 2.5", "whole number"), ("normal --mean -inf 0 --sd 1", "infinite")],
)
def test_bad_input_is_one_line_of_reason(line, words):
    with pytest.raises(SystemExit, match=words):
        main(line.split())
